// Choosing a team and giving it a task.
import { go, here, withQuery } from "./address.js";
import { api } from "./api.js";
import { composer, thenOpen } from "./composer.js";
import { h } from "./dom.js";
import { draft, setDraft } from "./drafts.js";
import { startRun } from "./outbox.js";
import { empty, runLink } from "./widgets.js";
import { t } from "./words.js";
import "./zh-chat.js";

export async function startPage(_, signal) {
  const teams = await api("teams", { signal });
  const deliver = (message) =>
    thenOpen(startRun(message, () => ({ team: chosenTeam(teams) })), ({ id }) => runLink(id));
  return () => (teams.length ? h(".stack.narrow",
    h("h1", t("Start a run")),
    teamChoice(teams),
    composer({
      key: "start", label: t("Task"), placeholder: t("What should the team do?"), action: t("Start"),
      deliver, rows: 6, autofocus: true,
    })) : noTeams());
}

export const noTeams = () =>
  empty(t("No team is served"), t("Name the teams when you start the server: moot serve team.yaml"));

/** The one in the address, or else the one last chosen, so that a draft comes back with its team. */
export function chosenTeam(teams) {
  const names = teams.map((team) => team.name);
  return [here().query.team, draft("team"), ...names].find((name) => names.includes(name));
}

export function teamChoice(teams) {
  const chosen = chosenTeam(teams);

  function choice({ name, description, members }) {
    function onchange() {
      setDraft("team", name);
      go(withQuery({ team: name }), { replace: true });
    }
    return h("label.card.choice.row", { key: name },
      h("input", { type: "radio", name: "team", checked: name === chosen, onchange }),
      h("b", name),
      h("span.dim.grow.clip", description || members.map((member) => member.name).join(", ")));
  }

  return h("fieldset.stack.tight", { "aria-label": t("Team") }, teams.map(choice));
}
