// The list of trials. Its filters are those of `evalkit show` (analysis/trial_filters.py).

const ROWS_AT_ONCE = 20;
const SHORTEST_ID = 6; // a shorter search would match ids by accident
const OF_TRIAL = {
  variant: (trial) => [trial.variant],
  status: (trial) => (didNotPass(trial) ? [trial.status, "not_passed"] : [trial.status]),
  failure: (trial) => (trial.failure ? [trial.failure] : []),
  tag: (trial) => trial.tags ?? [],
  tool: (trial) => trial.tools ?? [],
  behaviour: (trial) => trial.behaviours ?? [],
};
const OF_CHOICE = {
  expected: (choice) => [choice.expected],
  called: (choice) => [choice.called],
  argument: (choice) => choice.arguments,
};
const FILTERS = [...Object.keys(OF_TRIAL), ...Object.keys(OF_CHOICE), "search"];

function matches(trial, filters) {
  const given = (readers) => Object.keys(readers).filter((name) => name in filters);
  const fits = (readers, item) => given(readers).every((name) => readers[name](item).includes(filters[name]));
  const texts = [trial.task, trial.variant, trial.failure, spaced(trial.failure ?? ""), trial.reason, trial.answer, trial.transcript];
  const words = (filters.search ?? "").toLowerCase();
  return (
    fits(OF_TRIAL, trial) &&
    (!given(OF_CHOICE).length || (trial.choices ?? []).some((choice) => fits(OF_CHOICE, choice))) &&
    (texts.join(" ").toLowerCase().includes(words) || (words.length >= SHORTEST_ID && trial.trial_id?.startsWith(words)))
  );
}

function valuesOf(name, trials) {
  const values = name in OF_TRIAL ? trials.flatMap(OF_TRIAL[name]) : trials.flatMap((t) => t.choices ?? []).flatMap(OF_CHOICE[name]);
  return [...new Set(values)].sort();
}

// Give each listed trial its prompt and the text of its calls and messages, so that a search reaches into them.
async function readTranscripts(group) {
  const listed = new Map(group.trials.map((trial) => [JSON.stringify([trial.task, trial.variant, trial.repeat]), trial]));
  for (const [task, holder] of group.tasks.filter(([, holder]) => holder)) {
    const content = await unpack(holder);
    for (const { variant, repeat, prompt, steps, messages } of content.trials) {
      const texts = [prompt ?? content.prompt, ...steps.flatMap((step) => [step.arguments, step.output, step.given]), ...(messages ?? []).map((each) => each.text)];
      listed.get(JSON.stringify([task, variant, repeat])).transcript = texts.join(" ");
    }
  }
}

// The trials of every agent, as one more group.
function together(groups) {
  const total = groups.reduce((sum, group) => sum + group.total, 0);
  return { agent: "", options: {}, total, trials: groups.flatMap((group) => group.trials) };
}

function listItem(study, trial) {
  const { group } = trial;
  const link = element(trial.status === "missing" ? "span" : "a", "", trial.task);
  link.href = address("transcripts", { agent: agentOf(study, group), task: trial.task, variant: trial.variant, repeat: trial.repeat });
  const lastLine = trial.status !== "passed" && trial.reason?.trim().split("\n").at(-1);
  const where = element("span", "muted", [nameOf(study, trial.variant), agentOf(study, group), `repeat ${trial.repeat}`].filter(Boolean).join(", "));
  return element("li", "", link, where, outcome(trial), lastLine && element("span", "why muted", lastLine));
}

function connectList(section, study, navigate) {
  const form = section.querySelector("form");
  const [list, more] = [section.querySelector(".list"), section.querySelector(".more")];

  for (const group of study.groups) for (const trial of group.trials) trial.group = group;
  const groups = study.groups.length > 1 ? [together(study.groups), ...study.groups] : study.groups;
  let reading, latest;

  function drawFilters(group, filters) {
    fill(form.elements.agent, groups.map((each) => each.agent), group.agent, (agent) => agent || "any");
    form.elements.agent.parentElement.hidden = study.groups.length < 2;
    for (const name of FILTERS.filter((each) => each !== "search")) {
      const values = valuesOf(name, group.trials);
      const label = (value) => (value === "" ? "any" : ["status", "failure"].includes(name) ? spaced(value) : name === "variant" ? nameOf(study, value) : value);
      fill(form.elements[name], [...new Set(["", ...values, filters[name] ?? ""])], filters[name] ?? "", label);
      form.elements[name].parentElement.hidden = values.length < 2 && !(name in filters);
    }
    form.elements.search.value = filters.search ?? "";
  }

  async function show(wanted, rows = ROWS_AT_ONCE) {
    latest = wanted;
    if (wanted.search) await (reading ??= Promise.all(study.groups.map(readTranscripts)));
    if (latest !== wanted) return; // another was asked for meanwhile
    const group = groups.find((each) => each.agent === wanted.agent) ?? groups[0];
    const filters = Object.fromEntries(FILTERS.filter((name) => wanted[name]).map((name) => [name, wanted[name]]));
    const found = group.trials.filter((trial) => matches(trial, filters));
    found.sort((a, b) => (a.status === "passed") - (b.status === "passed"));
    drawFilters(group, filters);

    const held = `among the ${group.trials.length.toLocaleString("en")} of ${counted(group.total, "trial")} that this page holds.`;
    section.querySelector(".count").textContent = counted(found.length, "trial");
    section.querySelector(".partial").textContent = group.trials.length < group.total ? `${held} The command below lists all.` : "";
    section.querySelector(".command").textContent = filters.status === "missing" ? "" : showCommand(study, group, filters, "--list");
    Object.assign(section.querySelector(".clear"), {
      hidden: !Object.keys(filters).length,
      href: address("trials", { agent: agentOf(study, group) }),
    });
    document.querySelector('nav a[href^="#trials"]').href = address("trials", { agent: agentOf(study, group), ...filters });

    function addRows(rows) {
      const shown = list.children.length;
      list.append(...found.slice(shown, shown + rows).map((trial) => listItem(study, trial)));
      more.hidden = list.children.length === found.length;
    }
    more.onclick = () => {
      const first = list.children.length;
      addRows(10 * ROWS_AT_ONCE);
      list.children[first].querySelector("a")?.focus();
    };
    list.replaceChildren();
    addRows(Math.max(rows, ROWS_AT_ONCE));
  }

  form.onsubmit = (event) => event.preventDefault();
  form.oninput = (event) => {
    const values = Object.fromEntries(new FormData(form));
    const isTyping = event.target.name === "search" && latest.search && location.hash.startsWith("#trials");
    navigate("trials", { ...values, agent: study.groups.length > 1 ? values.agent : null }, isTyping);
  };
  return show;
}
