// @ts-check
// Colour by what a run measured, and the legend below the drawing.

/** What can colour the boxes, each with the least that gets the full colour: rounding errors stay pale. */
const MEASURES = { error: 1e-3, "added error": 1e-3, time: 0 };
const NO_MATCH = Number.MAX_VALUE;

class Colouring {
  measures = Object.keys(MEASURES).filter((name) => data.items[ROOT].figures?.[name]);
  /** None for the colours of the operators, or of the differences. @type {string | undefined} */
  measure = this.measures[0];
  scale = element("span", "scale");

  /** @param {() => void} onChange */
  constructor(onChange) {
    const choices = this.measures.length ? [...this.measures, undefined] : [];
    this.buttons = new Map(
      choices.map((measure) => {
        const choose = () => {
          this.measure = measure;
          onChange();
        };
        return [measure, button("choice", choose, measure ?? (data.other === null ? "operator" : "changes"))];
      }),
    );
    const legend = byId("legend");
    if (choices.length)
      legend.append(element("span", "", "Colour by ", ...this.buttons.values()), this.scale);
    if (data.example) legend.append(element("span", "", wrappable(`≈ MACs at ${data.example}`)));
  }

  /** The scale is that of the open level, so the way to a cause leads through the darkest boxes. @param {Drawing} drawing */
  paint({ ids, boxes }) {
    const { measure } = this;
    document.body.classList.toggle("measuring", measure !== undefined);
    for (const [name, choice] of this.buttons) choice.ariaPressed = String(name === measure);
    if (measure === undefined) return this.scale.replaceChildren();

    const least = MEASURES[/** @type {keyof MEASURES} */ (measure)];
    const figures = ids.map((id) => data.items[id].figures?.[measure]);
    let [largest, text] = [least, String(least)];
    for (const figure of figures)
      if (figure && figure[0] > largest && figure[0] < NO_MATCH) [largest, text] = figure;
    figures.forEach((figure, at) => {
      const heat = figure && largest ? Math.min(figure[0] / largest, 1) : 0;
      boxes[at].style.setProperty("--heat", heat.toFixed(3));
    });
    this.scale.replaceChildren("0", element("span", "ramp"), text);
  }
}
