// The judging page works without this script. It adds the keys, and shows the next pair while an answer is still sent.

function start(page) {
  const { truth, rater, token } = page.dataset;
  const cards = document.getElementById("cards");
  const trouble = document.getElementById("trouble");
  const finished = document.getElementById("finished");
  // An answer waits in the browser's storage until the server has it, so a closed tab or a lost signal loses nothing.
  const storageKey = JSON.stringify(["pusula answers", truth, rater]);
  const waiting = () => JSON.parse(localStorage.getItem(storageKey) ?? "[]");
  const keep = (answers) => localStorage.setItem(storageKey, JSON.stringify(answers));
  const answered = [];
  let counts = { ...cards.dataset };
  let isSyncing = false;

  const post = (path, fields) =>
    fetch(path, {
      method: "POST",
      body: new URLSearchParams({ truth, ...fields }),
      headers: { "X-CSRF-Token": token || "none" },
      redirect: "manual",
      keepalive: true,
    });

  function say(text) {
    trouble.textContent = text;
    trouble.hidden = !text;
  }

  function show() {
    [...cards.children].forEach((card, place) => (card.hidden = place > 0));
    const done = Math.min(Math.max(counts.total - counts.left, 0), counts.total);
    Object.assign(page.querySelector("progress"), { max: counts.total || 1, value: done });
    document.getElementById("count").textContent = `${done} of ${counts.total} done`;
    document.getElementById("skipped").hidden = !Number(counts.skipped);
    finished.hidden = cards.children.length > 0 || isSyncing;
  }

  // Returns once the server has every answer, in order, and the hand is full.
  async function exchange() {
    for (let answer; (answer = waiting()[0]); ) {
      const reply = await post("/judge", answer);
      if ([404, 422].includes(reply.status)) say(`An answer was not stored. ${await reply.text()}`);
      else if (!reply.ok) throw reply;
      keep(waiting().filter((each) => each.id !== answer.id));
    }
    const inHand = () => [...cards.children].map((card) => card.dataset.pair);
    const reply = await post("/judge/next", { in_hand: inHand().join(" ") });
    if (!reply.ok) throw reply;
    const dealt = new DOMParser().parseFromString(await reply.text(), "text/html").getElementById("cards");
    const known = [...inHand(), ...waiting().map((answer) => answer.pair)];
    cards.append(...[...dealt.children].filter((card) => !known.includes(card.dataset.pair)));
    if (!waiting().length) counts = { ...dealt.dataset };
  }

  async function sync() {
    if (isSyncing) return;
    isSyncing = true;
    for (let failures = 0, isDone = false; !isDone; show()) {
      try {
        await exchange();
        if (failures) say("");
        failures = 0;
        isDone = !waiting().length;
      } catch (error) {
        const isSignedOut = error.type === "opaqueredirect" || error.status === 403;
        const advice = isSignedOut ? "Load this page again, and sign in." : "They are sent when the server answers again.";
        say(`Your latest answers are kept in this browser. ${advice}`);
        await new Promise((resolve) => setTimeout(resolve, Math.min(500 * 2 ** failures++, 10_000)));
      }
    }
    isSyncing = false;
    show();
  }

  function send(answer, change) {
    keep([...waiting(), { id: Math.random(), ...answer }]);
    counts.left = Number(counts.left) + change;
    sync();
    show();
    if (page.getBoundingClientRect().top < 0) page.scrollIntoView();
  }

  page.addEventListener("submit", (event) => {
    const { target: form, submitter } = event;
    if (form.dataset.pair) {
      event.preventDefault();
      form.remove();
      answered.push(form);
      send({ pair: form.dataset.pair, [submitter.name]: submitter.value }, -1);
    } else if (form.id === "undo" && answered.length) {
      event.preventDefault();
      cards.prepend(answered.pop());
      send({ pair: cards.firstElementChild.dataset.pair, do: "undo" }, 1);
    }
  });

  addEventListener("keydown", (event) => {
    if (event.repeat || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
    const buttons = (cards.firstElementChild ?? finished).querySelectorAll("[data-key]");
    [...buttons].find((button) => button.dataset.key === event.key.toLowerCase())?.click();
  });

  const unsent = waiting().filter((answer) => answer.do !== "undo");
  [...cards.children].filter((card) => unsent.some((answer) => answer.pair === card.dataset.pair)).forEach((card) => card.remove());
  if (waiting().length) sync();
  show();
}

document.querySelectorAll("#rating").forEach(start);
