"use strict";
// What the page's other scripts share. Everything from a trial enters the page as a text node, never as HTML.

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children.flat().filter(Boolean));
  return node;
}

async function unpack(id) {
  const bytes = Uint8Array.from(atob(document.getElementById(id).textContent), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

function fill(select, values, chosen, label = (value) => value) {
  select.replaceChildren(...values.map((value) => new Option(label(value), value)));
  select.value = chosen;
}

function address(section, values) {
  const given = Object.entries(values).filter(([, value]) => value != null && value !== "");
  return `#${section}?${new URLSearchParams(given)}`;
}

// The `evalkit show` that finds the same trials.
function showCommand(study, group, filters, ...more) {
  const quoted = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`);
  const options = Object.entries({ ...group.options, ...filters }).map(([name, value]) => quoted(`--${name}=${value}`));
  return [study.show, ...options, ...more].join(" ");
}

const agentOf = (study, group) => (study.groups.length > 1 ? group.agent : null);
const didNotPass = (trial) => ["failed", "limit", "unsupported"].includes(trial.status);
const spaced = (name) => name.replaceAll("_", " ");
const counted = (amount, noun) => `${amount.toLocaleString("en")} ${noun}${amount === 1 ? "" : "s"}`;

function outcome(trial) {
  const kind = trial.failure && ![trial.status, "unknown"].includes(trial.failure) && `: ${spaced(trial.failure)}`;
  return element("span", `badge ${trial.status}`, trial.status, kind);
}

// A variant as the tables name it. Addresses and commands use its stored label.
function nameOf(study, variant) {
  return study.names.find(([stored]) => stored === variant)?.[1] ?? variant;
}
