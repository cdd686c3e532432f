// Pages work without this script. It draws their charts, checks an experiment's form, and waits for an exploration.

async function drawCharts() {
  const charts = document.querySelectorAll(".chart");
  if (!charts.length) return;
  await import(document.body.dataset.vega);
  // The content security policy allows neither compiled expressions nor style elements.
  const options = { ast: true, renderer: "svg", actions: false, defaultStyle: false, tooltip: { disableDefaultStyle: true } };
  const font = getComputedStyle(document.body).fontFamily;
  for (const chart of charts) {
    const spec = JSON.parse(chart.firstElementChild.textContent);
    let view, width;
    // Drawing again, rather than resizing, lets labels and legends fit the new width.
    new ResizeObserver(async () => {
      if (!chart.clientWidth || width === chart.clientWidth) return;
      width = chart.clientWidth;
      const before = view;
      view = Promise.resolve(before).then((old) => {
        old?.finalize();
        return vegaEmbed(chart, { ...spec, config: { ...spec.config, font } }, options);
      });
      await view;
      // The chart as a whole has a description, and its numbers are in a table.
      chart.querySelector("svg")?.setAttribute("aria-hidden", "true");
      chart.classList.add("drawn");
    }).observe(chart);
  }
}

function checkAsYouGo(form) {
  const panel = document.getElementById("checks");
  let timer, asking;
  async function check() {
    asking?.abort();
    asking = new AbortController();
    const body = new URLSearchParams(new FormData(form));
    body.delete("form_id");
    if ("keepsAddress" in form.dataset) {
      // The address holds what was typed, so a reload loses nothing. A row's empty cells keep the rows in step.
      const kept = [...body].filter(([name, value]) => name !== "csrf_token" && (value || /^(variant|own)_/.test(name)));
      history.replaceState(null, "", `${location.pathname}?${new URLSearchParams(kept)}`);
    }
    try {
      const reply = await fetch(form.dataset.checks, { method: "POST", body, signal: asking.signal, redirect: "error" });
      if (!reply.ok) throw new Error(reply.statusText);
      panel.innerHTML = await reply.text();
    } catch (error) {
      if (error.name !== "AbortError") panel.textContent = "The checks could not be run. Press Check to try again.";
    }
  }
  form.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(check, 300);
  });
}

// Only the answer is replaced, so what someone is typing into the form stays.
async function awaitAnswer() {
  while (document.querySelector("[data-waiting]")) {
    await new Promise((resolve) => setTimeout(resolve, 1000));
    const text = await fetch(location.href).then((reply) => reply.text(), () => "");
    const answer = new DOMParser().parseFromString(text, "text/html").getElementById("answer");
    if (answer) document.getElementById("answer").replaceWith(answer);
  }
}

document.addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});
// Another kind of file has other fields.
document.querySelector("[data-previews]")?.addEventListener("change", ({ target: { form } }) => form.requestSubmit(form.querySelector("button")));
// A page that answers a form becomes a plain one, so that a reload or Back does not ask to send the form again.
if ("sent" in document.body.dataset) history.replaceState(null, "", location.href);
// A page that the browser kept would show an old state, and old forms.
addEventListener("pageshow", (event) => event.persisted && location.reload());
document.querySelectorAll("form[data-checks]").forEach(checkAsYouGo);
awaitAnswer().then(drawCharts);
