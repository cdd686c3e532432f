#let doc = json(bytes(sys.inputs.document))
#let tones = json(bytes(sys.inputs.tones))
#let (ink, faint, rule) = (rgb("#18202e"), rgb("#586274"), rgb("#e2e5eb"))
// A long name may break anywhere, instead of running off the page.
#show regex("\S{40,}"): word => word.text.clusters().join(sym.zws)

#set document(title: doc.subject, author: "Pusula")
#set text(font: ("Inter", "Helvetica Neue", "Arial", "Liberation Sans", "DejaVu Sans", "Noto Sans CJK JP", "Noto Sans"), size: 9.5pt, fill: ink)
#set par(leading: 0.62em, spacing: 0.75em)
#set page(paper: "a4", margin: (x: 22mm, y: 20mm), footer: context text(8pt, fill: faint)[
  Pusula#if doc.simulated [ · simulated data] #h(1fr) #counter(page).display("1 of 1", both: true)
])
#show heading.where(level: 1): set text(17pt, weight: 600)
#show heading.where(level: 2): it => block(
  width: 100%, above: 20pt, below: 9pt, inset: (bottom: 5pt), stroke: (bottom: 1.2pt + ink), sticky: true,
  text(12pt, weight: 600, it.body),
)
#let tag(tone, body) = box(
  fill: rgb(tones.at(tone).at(1)), radius: 6pt, inset: (x: 5pt), outset: (y: 3pt),
  text(8pt, weight: 600, fill: rgb(tones.at(tone).at(0)), body),
)

#text(8.5pt, fill: faint, doc.kicker)
#heading(doc.finding)
#v(4pt)
#text(11pt, doc.summary)

#if doc.simulated { v(4pt); tag("care")[Simulated data: no real user is behind these numbers.] }

#for section in doc.sections {
  heading(level: 2, section.title)
  for (place, item) in section.items.enumerate() {
    block(width: 100%, breakable: item.text.len() > 2000, above: 9pt, inset: (top: if place > 0 { 9pt } else { 0pt }),
      stroke: if place > 0 { (top: 0.5pt + rule) }, {
      let title = text(weight: 600, item.title)
      par({
        if item.link == none { title } else { link(item.link, text(fill: rgb("#2456c4"), title)) }
        if item.tag != none { h(6pt); tag(item.tone, item.tag) }
      })
      if item.about != none { par(text(8pt, fill: faint, item.about)) }
      par(item.text)
      if item.chart != none { image(bytes(item.chart.png), alt: item.chart.description, width: 85%) }
      for (label, fact) in item.facts { par(text(9pt)[#text(weight: 600, label + ":") #fact]) }
    })
  }
  if section.note != none { block(above: 9pt, text(fill: faint, section.note)) }
}

#block(above: 20pt, inset: (top: 8pt), stroke: (top: 0.5pt + rule), text(8pt, fill: faint, doc.footer))
