// The list of trials. Its filters are those of `evalkit show` (analysis/trial_filters.py).

const ROWS_AT_ONCE = 20;
const OF_TRIAL = {
  variant: (trial) => [trial.variant],
  status: (trial) => (didNotPass(trial) ? [trial.status, "not_passed"] : [trial.status]),
  failure: (trial) => (trial.failure ? [trial.failure] : []),
  tag: (trial) => trial.tags ?? [],
  tool: (trial) => trial.tools ?? [],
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
  const text = [trial.task, trial.variant, trial.reason, trial.answer].filter((each) => each != null).join(" ");
  return (
    fits(OF_TRIAL, trial) &&
    (!given(OF_CHOICE).length || (trial.choices ?? []).some((choice) => fits(OF_CHOICE, choice))) &&
    text.toLowerCase().includes((filters.search ?? "").toLowerCase())
  );
}

function valuesOf(name, trials) {
  const values = name in OF_TRIAL ? trials.flatMap(OF_TRIAL[name]) : trials.flatMap((t) => t.choices ?? []).flatMap(OF_CHOICE[name]);
  return [...new Set(values)].sort();
}

function listItem(study, group, trial) {
  const link = element(trial.status === "missing" ? "span" : "a", "", trial.task);
  link.href = address("transcripts", { agent: agentOf(study, group), task: trial.task, variant: trial.variant, repeat: trial.repeat });
  const lastLine = trial.status !== "passed" && trial.reason?.trim().split("\n").at(-1);
  const where = element("span", "muted", `${trial.variant}, repeat ${trial.repeat}`);
  return element("li", "", link, where, outcome(trial), lastLine && element("span", "why muted", lastLine));
}

function connectList(section, study, navigate) {
  const form = section.querySelector("form");
  const [list, more] = [section.querySelector(".list"), section.querySelector(".more")];

  function drawFilters(group, filters) {
    fill(form.elements.agent, study.groups.map((each) => each.agent), group.agent);
    form.elements.agent.parentElement.hidden = study.groups.length < 2;
    for (const name of FILTERS.filter((each) => each !== "search")) {
      const values = valuesOf(name, group.trials);
      const label = (value) => (value === "" ? "any" : ["status", "failure"].includes(name) ? spaced(value) : value);
      fill(form.elements[name], [...new Set(["", ...values, filters[name] ?? ""])], filters[name] ?? "", label);
      form.elements[name].parentElement.hidden = values.length < 2 && !(name in filters);
    }
    form.elements.search.value = filters.search ?? "";
  }

  function show(wanted) {
    const group = study.groups.find((each) => each.agent === wanted.agent) ?? study.groups[0];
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
      list.append(...found.slice(shown, shown + rows).map((trial) => listItem(study, group, trial)));
      more.hidden = list.children.length === found.length;
    }
    more.onclick = () => addRows(10 * ROWS_AT_ONCE);
    list.replaceChildren();
    addRows(ROWS_AT_ONCE);
  }

  form.onsubmit = (event) => event.preventDefault();
  form.oninput = (event) => {
    const values = Object.fromEntries(new FormData(form));
    const isTyping = event.target.name === "search" && location.hash.startsWith("#trials");
    navigate("trials", { ...values, agent: study.groups.length > 1 ? values.agent : null }, isTyping);
  };
  return show;
}
