"use strict";
// The transcript viewer. Everything from a trial enters the page as a text node, never as HTML.

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children.flat().filter((child) => child));
  return node;
}

async function unpack(holder) {
  const bytes = Uint8Array.from(atob(holder.textContent), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

function block(kind, title, ...content) {
  return element("div", `block ${kind}`, element("div", "title", title), ...content);
}

function folded(title, text) {
  return element("details", "block", element("summary", "title", title), element("pre", "prose", text));
}

// Code reads best as code, so a JSON object is shown field by field.
function fields(text) {
  let parsed;
  try {
    parsed = JSON.parse(text);
  } catch {
    // The model wrote something else; show that.
  }
  if (parsed === null || typeof parsed !== "object" || Array.isArray(parsed)) return [element("pre", "", text)];
  if (!Object.keys(parsed).length) return [element("pre", "muted", "no arguments")];
  return Object.entries(parsed).map(([name, value]) =>
    element("pre", "", element("span", "key", `${name}: `), typeof value === "string" ? value : JSON.stringify(value)),
  );
}

function result(step, images, given = step.output) {
  const plots = step.images.map((index) => Object.assign(new Image(), { src: images[index], alt: "A plot from this call" }));
  const title = [step.outcome.replaceAll("_", " "), step.seconds !== null && `${step.seconds.toFixed(2)} s`];
  if (step.display_only) title.push("shown here, not given to the model");
  if (step.changed) title.push("changed from the recording");
  return block(
    `result ${step.outcome}`,
    title.filter(Boolean).join(" · "),
    element("pre", "", step.display_only ? step.output : given),
    plots,
    step.display_only && given !== step.output && folded("what the model was given", given),
    step.changed && folded("recorded output", step.recorded_output),
  );
}

function conversation(trial, images) {
  const shown = new Set();
  const blocks = (trial.messages ?? []).flatMap((message) => {
    const step = trial.steps.find((each) => each.step === message.step);
    if (step) return shown.add(step) && [result(step, images, message.text)];
    if (message.role === "tool") return [block("result", message.tool ?? "tool", element("pre", "", message.text))];
    if (message.role === "system") return [folded("system", message.text)];
    return [
      message.reasoning && folded("reasoning", message.reasoning),
      message.text && block(message.role, message.role, element("pre", "prose", message.text)),
      ...(message.calls ?? []).map((call) => block("call", call.tool, fields(call.arguments))),
    ];
  });
  // All of a script's calls; of a model's, those that the trial's end cut off.
  for (const step of trial.steps.filter((each) => !shown.has(each))) {
    if (!trial.messages?.length) blocks.push(block("call", `${step.step}. ${step.tool}`, fields(step.arguments)));
    blocks.push(result(step, images));
  }
  return blocks;
}

function describe(trial, images) {
  const facts = { calls: trial.calls, s: trial.seconds?.toFixed(1), tokens: trial.total_tokens?.toLocaleString("en") };
  const known = Object.entries(facts).filter(([, value]) => value != null);
  const line = known.map(([unit, value]) => `${value} ${value === 1 ? unit.slice(0, -1) : unit}`).join(" · ");
  return [
    element("p", trial.status, element("span", "badge", trial.status), " ", element("span", "muted", line)),
    trial.reason && element("pre", "prose reason", trial.reason),
    ...conversation(trial, images),
    trial.answer && block("answer", "answer", element("pre", "", trial.answer)),
    element("p", "muted", "Trial ", element("code", "", trial.trial_id)),
  ].filter(Boolean);
}

function connect(viewer, group) {
  const task = viewer.querySelector(".task");
  const panes = [...viewer.querySelectorAll(".pane")].map((pane) => ({
    variant: pane.querySelector(".variant"),
    repeat: pane.querySelector(".repeat"),
    body: pane.querySelector(".trial"),
    trials: [],
  }));
  let content = null;

  function draw(pane) {
    const trial = pane.trials[pane.repeat.selectedIndex];
    const absence = content ? "This variant has no trial of this task." : "This page does not hold this task's transcripts.";
    pane.body.replaceChildren(...(trial ? describe(trial, content.images) : [element("p", "muted", absence)]));
  }

  // Start from the repeats that explain the difference: a pass under the better variant, another end under the worse.
  function choose() {
    for (const pane of panes) pane.trials = content?.trials.filter((t) => t.variant === pane.variant.selectedIndex) ?? [];
    const rates = panes.map(({ trials }) => trials.filter((t) => t.status === "passed").length / (trials.length || 1));
    panes.forEach((pane, side) => {
      const lead = rates[side] - (rates[1 - side] ?? rates[side]);
      const telling = pane.trials.findIndex((t) => lead && t.status !== "error" && (t.status === "passed") === lead > 0);
      pane.repeat.replaceChildren(...pane.trials.map((t) => new Option(`repeat ${t.repeat}: ${t.status}`)));
      pane.repeat.selectedIndex = Math.max(telling, 0);
      draw(pane);
    });
  }

  async function load() {
    const wanted = task.value;
    const holder = document.getElementById(`packed-${group}-${wanted}`);
    const loaded = holder && (await unpack(holder));
    if (task.value !== wanted) return; // another was chosen meanwhile
    content = loaded;
    viewer.querySelector(".prompt").textContent = content?.prompt ?? "";
    choose();
  }

  task.onchange = load;
  for (const pane of panes) {
    pane.variant.onchange = choose;
    pane.repeat.onchange = () => draw(pane);
  }
  load();

  return async (chosenTask, variant) => {
    task.value = chosenTask;
    panes[0].variant.selectedIndex = 0;
    if (variant > 0) panes[1].variant.selectedIndex = variant;
    await load();
    viewer.scrollIntoView();
  };
}

const viewers = [...document.querySelectorAll(".viewer")].map(connect);
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-task]");
  if (link) viewers[link.closest("[data-group]").dataset.group](link.dataset.task, Number(link.dataset.variant));
});
