// One trial, as elements.

const HEAD = { lines: 8, characters: 800 };
const TAIL = { lines: 12, characters: 1200 };

function block(kind, title, ...content) {
  return element("div", `block ${kind}`, element("div", "title", title), ...content);
}

function folded(title, text) {
  return element("details", "block", element("summary", "title", title), element("pre", "prose", text));
}

// A long text keeps its start and its end in view, since a traceback names its fault in the last line.
function abridged(text, className = "") {
  const whole = (text ?? "").trimEnd();
  const lines = whole.split("\n");
  const head = lines.slice(0, HEAD.lines).join("\n").slice(0, HEAD.characters);
  const tail = lines.slice(-TAIL.lines).join("\n").slice(-TAIL.characters);
  const middle = whole.slice(head.length, whole.length - tail.length).replace(/^\n|\n$/g, "");
  const hiddenLines = middle.split("\n").length;
  if (hiddenLines < 5 && middle.length < 400) return [element("pre", className, whole)];
  const summary = element("summary", "title", counted(hiddenLines, "more line"));
  const fold = element("details", "middle", summary, element("pre", className, middle));
  return [element("pre", className, head), fold, element("pre", className, tail)];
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

function result(step, images, given = step.given ?? step.output) {
  const plots = step.images.map((index) => Object.assign(new Image(), { src: images[index], alt: "A plot from this call" }));
  const title = [spaced(step.outcome), step.seconds !== null && `${step.seconds.toFixed(2)} s`];
  if (step.display_only) title.push("shown here, not given to the model");
  if (step.mocked) title.push("answered by a mock");
  if (step.unmocked) title.push("no mock answered");
  if (step.changed) title.push("changed from the recording");
  return block(
    `result ${step.outcome}`,
    title.filter(Boolean).join(" · "),
    abridged(step.display_only ? step.output : given),
    plots,
    step.display_only && given !== step.output && folded("what the model was given", given),
    !step.display_only && given !== step.output && folded("what the server sent", step.output),
    step.questions && folded("what the server asked the user", step.questions),
    step.changed && folded("recorded output", step.recorded_output),
  );
}

function conversation(trial, images) {
  const shown = new Set();
  const blocks = (trial.messages ?? []).flatMap((message) => {
    const step = trial.steps.find((each) => each.step === message.step);
    if (step) {
      shown.add(step);
      return [result(step, images, message.text)];
    }
    if (message.role === "tool") return [block("result", message.tool ?? "tool", abridged(message.text))];
    if (message.role === "system") return [folded("system", message.text)];
    return [
      message.reasoning && folded("reasoning", message.reasoning),
      message.text && block(message.role, message.role, abridged(message.text, "prose")),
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

function grade(check) {
  const status = check.passed === null ? "ungraded" : check.passed ? "passed" : "failed";
  const title = [`check ${check.number}, ${check.check}: ${status}`, check.critical && "critical", check.judge && `model-judged by ${check.judge}`];
  return block(`grade ${status}`, title.filter(Boolean).join(" · "), abridged(check.reason, "prose"));
}

function describe(trial, images) {
  const facts = [
    trial.calls !== null && counted(trial.calls, "call"),
    trial.seconds !== null && `${trial.seconds.toFixed(1)} s`,
    trial.total_tokens !== null && counted(trial.total_tokens, "token"),
  ];
  const checksSayWhy = ["passed", "failed"].includes(trial.status) && trial.grades.some((check) => trial.reason?.includes(check.reason));
  return [
    element("p", "", outcome(trial), " ", element("span", "muted", facts.filter(Boolean).join(" · "))),
    trial.reason && !checksSayWhy && element("div", "reason", abridged(trial.reason, "prose")),
    ...trial.grades.map(grade),
    trial.prompt && !trial.messages?.length && block("user", "task", abridged(trial.prompt, "prose")),
    ...conversation(trial, images),
    trial.answer && block("answer", "answer", abridged(trial.answer)),
    element("p", "muted", "Trial ", element("code", "", trial.trial_id)),
  ].filter(Boolean);
}
