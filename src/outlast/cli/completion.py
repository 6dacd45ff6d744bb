"""`completion`. Each shell's script asks this module, which reads the commands' own parsers."""

import argparse
import contextlib
import os

from outlast.cli.main import COMMANDS, parser_for
from outlast.display import one_line
from outlast.errors import OutlastError, UsageError

# The answer's first line is `words`, `files` or `folders`. Each word has a tab and a description.
_SCRIPTS = {
    "bash": r"""
_outlast() {
    local line="${COMP_LINE:0:COMP_POINT}" kind word rest
    local -a words
    read -ra words <<< "$line"
    [[ $line == *[[:space:]] ]] && words+=("")
    # bash replaces only what follows the last colon or equals sign.
    local current="${words[${#words[@]}-1]}"
    local kept="${current%"$2"}"
    COMPREPLY=()
    {
        read -r kind
        while IFS=$'\t' read -r word rest; do COMPREPLY+=("${word#"$kept"}"); done
    } < <(outlast completion --after "${words[@]:1}" 2>/dev/null)
    case $kind in
        files) compopt -o default 2>/dev/null ;;
        folders) compopt -o dirnames 2>/dev/null ;;
    esac
    return 0
}
complete -F _outlast outlast
""",
    "zsh": r"""
#compdef outlast
_outlast() {
    local -a lines
    lines=("${(@f)$(outlast completion --after "${(@Q)words[2,CURRENT]}" 2>/dev/null)}")
    case $lines[1] in
        files) _files ;;
        folders) _files -/ ;;
        *)
            lines=("${(@)${(@)lines[2,-1]//:/\\:}/$'\t'/:}")
            _describe outlast lines ;;
    esac
}
if [[ $funcstack[1] == _outlast ]]; then _outlast "$@"; else compdef _outlast outlast; fi
""",
    "fish": r"""
function __outlast_complete
    set -l current (commandline -ct)
    set -l lines (outlast completion --after (commandline -opc)[2..] "$current" 2>/dev/null)
    switch "$lines[1]"
        case files
            __fish_complete_path "$current"
        case folders
            __fish_complete_directories "$current"
        case '*'
            string join \n -- $lines[2..]
    end
end
complete -c outlast -f -a '(__outlast_complete)'
""",
}
_PATHS = {"DIR": "folders", "FILE": "files", "PATH": "files"}


def define_completion(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", nargs="?", choices=tuple(_SCRIPTS))
    parser.add_argument("--after", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)


def run_completion(args: argparse.Namespace) -> int:
    """Print a script that completes commands, options, models and the names of sessions.

    eval "$(outlast completion bash)"    # in ~/.bashrc
    eval "$(outlast completion zsh)"     # in ~/.zshrc, after compinit
    outlast completion fish | source     # in ~/.config/fish/config.fish
    """
    if args.after:
        *before, current = args.after
        found = _candidates(before, current)
        print(found if isinstance(found, str) else "words")
        for word, text in () if isinstance(found, str) else found.items():
            if word.startswith(current):
                print(f"{word}\t{one_line(text, 70)}".rstrip())
    elif args.shell:
        print(_SCRIPTS[args.shell].strip())
    else:
        raise UsageError("Name the shell: outlast completion bash, zsh or fish.")
    return 0


def _candidates(before: list[str], current: str) -> dict[str, str] | str:
    """Words with their descriptions, or the kind of path that the shell should offer."""
    if before in ([], ["help"]) and not current.startswith("-"):
        return {name: summary for name, (_, summary) in COMMANDS.items()}
    if not before or before[0].startswith("-"):
        before = ["chat", *before]
    if before[0] not in COMMANDS:
        return {}
    parser, position = parser_for(before[0]), 0
    expected: argparse.Action | None = None  # the option whose value comes next
    for word in before[1:]:
        if expected:
            expected = None
        elif word.startswith("-"):
            option = _options(parser).get(word)
            expected = option if option and option.nargs != 0 else None
        elif (action := _positional(parser, position)) and isinstance(action.choices, dict):
            if word not in action.choices:
                return {}
            parser, position = action.choices[word], 0
        else:
            position += 1
    if expected is None and current.startswith("-"):
        return {name: action.help or "" for name, action in _options(parser).items()}
    action = expected or _positional(parser, position)
    return _values(action) if action else {}


def _options(parser: argparse.ArgumentParser) -> dict[str, argparse.Action]:
    shown = [action for action in parser._actions if action.help != argparse.SUPPRESS]
    return {name: action for action in shown for name in action.option_strings}


def _positional(parser: argparse.ArgumentParser, position: int) -> argparse.Action | None:
    for index, action in enumerate(each for each in parser._actions if not each.option_strings):
        if index == position or action.nargs in ("*", "+", argparse.REMAINDER):
            return action
    return None


def _values(action: argparse.Action) -> dict[str, str] | str:
    if isinstance(action.choices, dict):
        return {name: parser.description or "" for name, parser in action.choices.items()}
    if action.choices:
        return dict.fromkeys(map(str, action.choices), "")
    if action.metavar == "S":
        return _sessions()
    if action.metavar in ("PROVIDER", "PROVIDER:NAME"):
        from outlast.models.providers import PRESETS

        presets = PRESETS.values()
        if action.metavar == "PROVIDER":
            return {each.name: each.title for each in presets}
        return {f"{each.name}:{name}": each.title for each in presets for name in each.models}
    return "files" if action.nargs == argparse.REMAINDER else _PATHS.get(str(action.metavar), {})


def _sessions() -> dict[str, str]:
    from outlast.client.connection import Connection

    with contextlib.suppress(OutlastError), Connection() as connection:
        if os.path.exists(connection.home.journal):
            listed = connection.call("sessions.list")
            return {info["name"]: f"{info['state']}: {info['task']}" for info in listed}
    return {}
