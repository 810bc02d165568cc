// Two trials of one task, side by side.
// A link names a `task`, a `variant` and perhaps a `repeat`; without one, it opens a failure of that variant.
// A link that names only the `right` pane shows how the task changed: a failure of the side that passes less, beside a pass.
// The viewer's own address names both panes in full.

const SIDES = ["left", "right"];

function passRate(trials, variant) {
  const own = trials.filter((trial) => trial.variant === variant && trial.status !== "error");
  return own.filter((trial) => trial.status === "passed").length / (own.length || 1);
}

// The baseline goes on the left, against the variant that was asked for or else the one that differs most from it.
function chooseVariants(study, group, trials, wanted) {
  const [baseline, ...others] = group.variants;
  const gap = (variant) => Math.abs(passRate(trials, variant) - passRate(trials, baseline));
  const ranked = others.sort((a, b) => gap(b) - gap(a) || (b === study.candidate) - (a === study.candidate));
  const left = wanted.left ?? baseline;
  const asked = wanted.variant === baseline ? undefined : wanted.variant;
  const right = wanted.right ?? asked ?? ranked[0];
  let focus = right !== undefined && passRate(trials, right) <= passRate(trials, left) ? "right" : "left";
  if (wanted.variant !== undefined) focus = asked === undefined ? "left" : "right";
  return { left, right, focus: SIDES.includes(wanted.focus) ? wanted.focus : focus };
}

// A failure tells more than a pass, unless the other pane already shows one.
function chooseTrial(trials, repeat, hasFailureBeside) {
  if (repeat !== undefined) return trials.find((trial) => String(trial.repeat) === repeat);
  const passing = trials.find((trial) => trial.status === "passed");
  if (passing && hasFailureBeside) return passing;
  return trials.find(didNotPass) ?? trials.find((trial) => trial.status === "error") ?? passing;
}

function connectViewer(section, study, navigate) {
  const { agent: agentPicker, task: taskPicker } = section.querySelector(".filters").elements;
  const panes = Object.fromEntries([...section.querySelectorAll(".pane")].map((pane, index) => [SIDES[index], pane]));
  let state = {};
  let latest;

  function absence(group, content, variant, repeat) {
    const filters = { task: state.task, variant, ...(repeat === undefined ? {} : { repeat }) };
    if (content && group.trials.length === group.total) return [element("p", "muted", "This trial has not run.")];
    const command = element("pre", "command", showCommand(study, group, filters));
    return [element("p", "muted", "This page does not hold this trial. If the study has it, this prints it:"), command];
  }

  function drawPane(side, group, content, repeat, hasFailureBeside) {
    const variant = state[side];
    const trials = content?.trials.filter((trial) => trial.variant === variant) ?? [];
    const trial = chooseTrial(trials, repeat, hasFailureBeside);
    const label = (number) => `repeat ${number}: ${trials.find((each) => each.repeat === number).status}`;
    state[`${side}_repeat`] = trial ? String(trial.repeat) : repeat;
    panes[side].hidden = variant === undefined;
    panes[side].classList.toggle("focus", side === state.focus);
    panes[side].querySelector("h3").textContent = nameOf(study, variant);
    fill(panes[side].querySelector(".variant"), group.variants, variant, (each) => nameOf(study, each));
    fill(panes[side].querySelector(".repeat"), trials.map((each) => each.repeat), trial?.repeat, label);
    const body = trial ? describe(trial, content.images) : absence(group, content, variant, repeat);
    panes[side].querySelector(".trial").replaceChildren(...body);
    return trial;
  }

  async function show(wanted) {
    latest = wanted;
    const group = study.groups.find((each) => each.agent === wanted.agent) ?? study.groups.find((each) => each.tasks.length);
    const holders = new Map(group.tasks);
    const task = wanted.task ?? group.tasks[0]?.[0];
    const content = holders.get(task) ? await unpack(holders.get(task)) : null;
    if (latest !== wanted) return; // another was asked for meanwhile

    state = { agent: agentOf(study, group), task, ...chooseVariants(study, group, content?.trials ?? [], wanted) };
    fill(agentPicker, study.groups.filter((each) => each.tasks.length).map((each) => each.agent), group.agent);
    fill(taskPicker, [...new Set([...holders.keys(), task])], task);
    section.querySelector(".prompt").textContent = content?.prompt ?? "";
    const other = SIDES.find((side) => side !== state.focus);
    const focused = drawPane(state.focus, group, content, wanted[`${state.focus}_repeat`] ?? wanted.repeat, false);
    drawPane(other, group, content, wanted[`${other}_repeat`], focused && focused.status !== "passed");
    for (const link of document.querySelectorAll('nav a[href^="#transcripts"], a.link')) {
      link.href = address("transcripts", state);
    }
  }

  const change = (values) => navigate("transcripts", values);
  agentPicker.onchange = () => change({ agent: agentPicker.value, task: state.task });
  taskPicker.onchange = () => change({ agent: state.agent, task: taskPicker.value, left: state.left, right: state.right });
  for (const side of SIDES) {
    const [variant, repeat] = panes[side].querySelectorAll("select");
    variant.onchange = () => change({ ...state, [side]: variant.value, [`${side}_repeat`]: undefined });
    repeat.onchange = () => change({ ...state, [`${side}_repeat`]: repeat.value });
  }
  return show;
}
