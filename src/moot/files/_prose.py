"""Percentages that are given in sentences, as a table: 项目A完成率92%，同比增长12%.

Code copies each figure from the text, so none can be invented. A model is needed only to say what the names are.
"""

import re
from collections.abc import Mapping, Sequence

from moot.core._errors import InputError
from moot.files._claims import longest_first, take_names
from moot.files._clauses import FIGURE, Clause, bare_name, change_in, clauses, has_own_subject, level_in, looks_ahead
from moot.files._figures import either, fold
from moot.files._table import ObjectTable, Table

NAME, LONGEST_NAME = "name", 60
Cues = Mapping[str, str]
_OVERALL = re.compile(either("overall|average|total|in all", "[总整]体|平均|[合总]计"), re.IGNORECASE)
#: Matches the text after a remark's cue that makes the cue a label, as in `Risks:` and `风险提示：`.
_LABEL_END = re.compile("(?:点|项|提示|说明|描述)? ?:")


def table_in_prose(
    text: str,
    *,
    levels: Cues,
    changes: Cues | None = None,
    remarks: Cues | None = None,
    ignore: str | None = None,
    names: Sequence[str] | None = None,
) -> Table | None:
    """Build a `Table` from the percentages in ordinary sentences. Return `None` if the text has none.

    The table has one row for each thing that has a percentage, with that thing's name in the column `name`. `levels`,
    `changes` and `remarks` define the other columns. Each maps a column to its cue, which is a regular expression in
    lower case.

    A clause with a cue and a percentage gives that figure to a column of `levels`, or with its sign to a column of
    `changes`, unless `ignore` is found in the clause. A cue of `remarks` gives the rest of its sentence. A clause is
    about whichever of the `names` was mentioned last, but a remark that has one name belongs to that name. Without
    `names`, the words that open a clause are taken as the name.

    All other clauses go to the table's `left_out`. A change that has its own subject goes there too, as do the figures
    of a sentence that opens with a future time or a target. Text that could be read in two ways raises `InputError`.
    """
    reader = _Reader(levels, changes or {}, remarks or {}, ignore, names)
    for clause in clauses(text):
        reader.read(clause)
    if not any(map(reader.has_figures, reader.rows)):
        return None
    if doubtful := [name for name, row in reader.rows.items() if names is None and not row.keys() & levels.keys()]:
        raise InputError(
            f"cannot tell whether {doubtful[0]!r} is a name, since it has no {' or '.join(levels)}; "
            "list the names in names="
        )
    columns = dict.fromkeys([*levels, *(changes or {}), *(remarks or {})], "")
    table = ObjectTable(({NAME: name, **columns, **row} for name, row in reader.rows.items()), "the text")
    table.left_out = reader.left_out
    return table


class _Reader:
    def __init__(
        self, levels: Cues, changes: Cues, remarks: Cues, ignore: str | None, names: Sequence[str] | None
    ) -> None:
        self._levels, self._changes, self._remarks, self._ignore = levels, changes, remarks, ignore
        cues = [*levels.values(), *changes.values(), r"\d[\d.,]*+ ?(?:[%％]|per ?cent)"]
        self._any_cue = re.compile("|".join(cues), re.IGNORECASE)
        self._guesses, self._names = names is None, longest_first(names or ())
        if unfit := [name for name in self._names if not self._is_a_name(name)]:
            raise InputError(
                f"{unfit[0]!r} is not a name, because it is too long, is empty, or includes a figure or its label"
            )
        self.rows: dict[str, dict[str, str]] = {}
        self.left_out: list[str] = []
        #: The name that the text is about at this point. It is empty for all the rows together, and None if unknown.
        self._subject: str | None = None
        #: `_heading` is the last clause that opened a line and had no figure. It may be a name. `_remark` is the column
        #: of the remark that is being read.
        self._heading = self._remark = ""
        self._is_labelled = self._is_ahead = False
        #: The name that the current remark mentioned. It may differ from the subject.
        self._owner = ""
        #: The column of a label that was alone on its line, such as `Risks:`. The lines below the label that start with
        #: a name go to this column.
        self._list = ""

    def has_figures(self, name: str | None) -> bool:
        return bool(self.rows.get(name or "", {}).keys() - self._remarks.keys())

    def read(self, clause: Clause) -> None:
        if clause.opens_sentence:
            self._remark, self._is_labelled = "", False
        if clause.opens_paragraph and self.has_figures(self._subject):
            self._subject = None
        named, words = take_names(clause.text, self._names)
        self._is_ahead = looks_ahead(words, opens_sentence=clause.opens_sentence, so_far=self._is_ahead)
        remark, cue = _cued(self._remarks, words)
        is_label = bool(cue and _LABEL_END.match(words, cue.end()))
        if is_label and clause.text.endswith((":", "：")):
            self._list = remark
        elif clause.opens_paragraph or FIGURE.search(words):
            self._list = ""
        elif self._list and clause.opens_line and len(named) == 1 and clause.text.startswith(named[0]):
            remark = self._list if bare_name(words) else remark
        is_in_remark = is_label or (self._is_labelled and not named and not self._may_name_another(clause))
        if not is_in_remark and (found := self._figure_in(clause, words)):
            self._remark, self._is_labelled = "", False
            if self._is_ahead or self._is_of_something_else(clause, named, words, found[0]):
                self._subject = named[0] if len(named) == 1 else self._subject
                self.left_out.append(clause.text)
            else:
                self._add_figure(clause, named, *found)
        elif remark or self._remark:
            self._add_remark(clause, named, self._remark or remark, is_label)
        else:
            self._pass_over(clause, named, words)

    def _figure_in(self, clause: Clause, words: str) -> tuple[str, str] | None:
        """The column and the cell that a clause gives."""
        if self._ignore and re.search(self._ignore, words):
            return None
        column, cue = _cued(self._changes, words)
        if cue:
            rest = cue.re.sub(" ", words)
            cell = change_in(re.sub("|".join(self._levels.values()), " ", rest), clause.text)
        else:
            column, cue = _cued(self._levels, words)
            cell = level_in(words, clause.text) if cue else None
        return (column, cell) if cell else None

    def _is_of_something_else(self, clause: Clause, named: list[str], words: str, column: str) -> bool:
        if column not in self._changes or (clause.opens_sentence and not named and self._opening(clause.text)):
            return False  # what opens a sentence may be a name that is not known yet
        return has_own_subject(re.sub("|".join([*self._changes.values(), *self._levels.values()]), " ", words))

    def _add_figure(self, clause: Clause, named: list[str], column: str, cell: str) -> None:
        if len(named) > 1:
            raise InputError(f"cannot tell which name the figure in {clause.text!r} is for")
        opening, is_taken = self._opening(clause.text), column in self.rows.get(self._subject or "", {})
        is_overall = bool(_OVERALL.fullmatch(opening))
        is_new = clause.opens_sentence or is_taken or (column in self._levels and self.has_figures(self._subject))
        if named:
            self._subject = named[0]
        elif opening and is_new and not is_overall:
            self._subject = self._guessed(opening)
        elif self._heading and (clause.opens_line or not clause.opens_sentence or not self._subject):
            self.left_out.remove(self._heading)
            self._subject = self._guessed(self._opening(self._heading))
        elif is_overall and (is_taken or not self._subject):
            self._subject = ""
        self._heading = ""
        if self._subject is None:
            raise InputError(f"cannot tell what {clause.text!r} is about; start its sentence with a name")
        if not self._subject:
            self.left_out.append(clause.text)
        elif self.rows.setdefault(self._subject, {}).setdefault(column, cell) != cell:
            raise InputError(f"{clause.text!r} would give {self._subject!r} a second figure for {column}")

    def _add_remark(self, clause: Clause, named: list[str], column: str, is_label: bool) -> None:
        if len(named) == 1 and (clause.opens_line or (clause.opens_sentence and not is_label)):
            self._subject = named[0]
        text = re.sub("^[^:：]*[:：] ?" if is_label else "^(?:[Bb]ut |[Hh]owever\\b ?|但是?)", "", clause.text)
        if is_label or not self._remark:
            self._owner = ""
        if len(named) == 1 and (is_label or not self._remark or text.startswith(named[0])):
            self._owner = named[0]
        if not (owner := self._owner or self._subject):
            self.left_out.append(clause.text)
        elif text:
            row = self.rows.setdefault(owner, {})
            comma, semicolon = (", ", "; ") if text.isascii() else ("，", "；")
            row[column] = (comma if self._remark else semicolon).join(filter(None, [row.get(column), text]))
        self._remark, self._is_labelled = column, self._is_labelled or is_label

    def _pass_over(self, clause: Clause, named: list[str], words: str) -> None:
        """Handle a clause that fills no cell. Such a clause may still change the subject."""
        if named and (clause.opens_sentence or self._subject is None or clause.text.startswith(named[0])):
            self._subject, self._heading = named[0] if len(named) == 1 else None, ""
        elif FIGURE.search(words):
            if clause.opens_sentence and self._opening(clause.text) and self.has_figures(self._subject):
                self._subject = None
        elif clause.opens_line and self._guesses:
            self._heading = clause.text
        if not named or bare_name(words):
            self.left_out.append(clause.text)

    def _may_name_another(self, clause: Clause) -> bool:
        return self._guesses and bool(self._opening(clause.text) and _cued(self._levels, fold(clause.text))[1])

    def _opening(self, clause: str) -> str:
        """What a clause says before its first cue or figure."""
        cue = self._any_cue.search(clause)
        return bare_name(clause[: cue.start()] if cue else clause)

    def _is_a_name(self, name: str) -> bool:
        ends_with_a_cue = any(cue.end() == len(name) for cue in self._any_cue.finditer(name))
        return (
            len(name) <= LONGEST_NAME and bool(bare_name(name)) and not (ends_with_a_cue or FIGURE.search(fold(name)))
        )

    def _guessed(self, name: str) -> str | None:
        if not (self._guesses and self._is_a_name(name)):
            return None
        self._names = longest_first([*self._names, name])
        return name


def _cued(cues: Cues, words: str) -> tuple[str, re.Match[str] | None]:
    """The first column whose cue is in the words, and the match."""
    return next(((column, found) for column, cue in cues.items() if (found := re.search(cue, words))), ("", None))
