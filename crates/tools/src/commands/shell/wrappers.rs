//! Finds the commands that a program is asked to run: `env rm`, `sh -c 'rm'`, `find -exec rm`.

use super::options::{among, has, split};
use super::word::Word;

pub enum Inner<'a> {
    Call(&'a [Word]),
    /// Run on the items of a list, for which the text stands.
    Each(&'a [Word], &'a str),
    Script(String),
    /// Shell commands from the standard input.
    Stdin,
    /// A program in another language, from the standard input.
    ForeignStdin,
    /// A script from `<(…)`.
    Generated,
}

const SHELLS: &str = "sh bash dash zsh ksh ash mksh fish csh tcsh";

/// Programs that run their trailing arguments: the names, the short and the long options that take a
/// value, and how many operands come before the command.
const PREFIXES: &[(&str, &str, &str, usize)] = &[
    ("nohup setsid builtin busybox toybox coproc chronic unbuffer", "", "", 0),
    // After `time`, the grammar takes keywords for programs.
    ("{ ! if then else elif do while until", "", "", 0),
    ("command", "", "", 0),
    ("env", "uCa", "unset chdir argv0", 0),
    ("exec", "a", "", 0),
    ("nice", "n", "adjustment", 0),
    ("ionice", "cn", "class classdata", 0),
    ("stdbuf", "ioe", "input output error", 0),
    ("time", "fo", "format output", 0),
    ("caffeinate", "tw", "", 0),
    ("strace ltrace", "eopsuEP", "", 0),
    ("unshare nsenter", "tSGRw", "target", 0),
    ("timeout gtimeout", "sk", "signal kill-after", 1),
    ("flock", "wE", "wait timeout conflict-exit-code", 1),
    ("chroot taskset chrt", "", "", 1),
];

pub fn inside<'a>(program: &str, arguments: &'a [Word]) -> Vec<Inner<'a>> {
    let subcommand = arguments.split_first().map(|(first, rest)| (first.text.as_str(), rest));
    let inner = match (program, subcommand) {
        _ if among(program, SHELLS) => shell(arguments),
        ("source" | ".", _) => script_file(arguments.first()),
        ("eval", _) => Some(joined(split(arguments, "", "").1)),
        ("watch", _) => Some(joined(split(arguments, "n", "interval").1)),
        ("trap", _) => split(arguments, "", "").1.first().map(|action| Inner::Script(action.text.clone())),
        ("alias", _) => {
            let values = arguments.iter().filter_map(|word| word.text.split_once('='));
            return values.map(|(_, value)| Inner::Script(value.to_owned())).collect();
        }
        ("find", _) => {
            let actions = arguments.split(|word| among(&word.text, "-exec -execdir -ok -okdir")).skip(1);
            let commands = actions.filter_map(|action| action.split(|word| among(&word.text, "; +")).next());
            return commands.map(|command| Inner::Each(command, "{}")).collect();
        }
        ("fd" | "fdfind", _) => {
            let action = arguments.iter().position(|word| among(&word.text, "-x -X --exec --exec-batch"));
            action.map(|at| Inner::Each(&arguments[at + 1..], "{}"))
        }
        ("xargs", _) => {
            let long = "arg-file delimiter max-args max-procs max-chars";
            let (options, command) = split(arguments, "adEIJLnPs", long);
            let mut given =
                options.iter().map(|word| word.text.as_str()).skip_while(|text| !text.starts_with("-I"));
            let placeholder = given.next().map(|option| &option[2..]).filter(|text| !text.is_empty());
            let placeholder = placeholder.or(given.next()).unwrap_or("{}");
            (!command.is_empty()).then_some(Inner::Each(command, placeholder))
        }
        ("parallel", _) => {
            let command =
                split(arguments, "ajnNIP", "jobs").1.iter().take_while(|word| !word.text.starts_with(":::"));
            let words: Vec<_> = command.map(|word| word.text.as_str()).collect();
            Some(Inner::Script(format!("{} $items", words.join(" "))))
        }
        ("ssh", _) => {
            const VALUED: &str = "BbcDEeFIiJLlmOoPpRSWw";
            match split(split(arguments, VALUED, "").1.get(1..).unwrap_or_default(), VALUED, "").1 {
                [] => Some(Inner::Stdin),
                command => Some(joined(command)),
            }
        }
        ("docker" | "podman" | "kubectl", Some(("exec", rest))) => {
            let (short, long) = ("euwcn", "env env-file user workdir container namespace");
            Some(Inner::Call(split(split(rest, short, long).1.get(1..).unwrap_or_default(), short, long).1))
        }
        ("uv" | "poetry" | "pipenv" | "bundle" | "pnpm", Some(("run" | "exec", rest))) => {
            Some(Inner::Call(split(rest, "p", "with python project").1))
        }
        ("command", _) if has(split(arguments, "", "").0, "vV", "") => None,
        ("env", Some(("-S" | "--split-string", rest))) => Some(joined(rest)),
        ("flock" | "script", _) if arguments.iter().any(takes_script) => arguments
            .iter()
            .skip_while(|word| !takes_script(word))
            .nth(1)
            .map(|text| Inner::Script(text.text.clone())),
        _ if among(
            program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'),
            "python perl ruby node php",
        ) =>
        {
            interpreter(arguments)
        }
        _ => PREFIXES.iter().find(|(names, ..)| among(program, names)).map(|(_, short, long, operands)| {
            let command = split(arguments, short, long).1.get(*operands..).unwrap_or_default();
            let assignments = command.iter().take_while(|word| word.text.contains('=')).count();
            Inner::Call(&command[assignments..])
        }),
    };
    inner.into_iter().collect()
}

fn takes_script(word: &Word) -> bool {
    has(std::slice::from_ref(word), "c", "command")
}

fn joined(words: &[Word]) -> Inner<'_> {
    Inner::Script(words.iter().map(|word| word.text.as_str()).collect::<Vec<_>>().join(" "))
}

fn shell(arguments: &[Word]) -> Option<Inner<'_>> {
    // To a shell, `+e` is an option like `-e`.
    let mut dashed = arguments.to_vec();
    dashed
        .iter_mut()
        .filter(|word| word.text.starts_with('+'))
        .for_each(|word| word.text.replace_range(..1, "-"));
    let (options, operands) = split(&dashed, "oO", "rcfile init-file");
    match operands.first() {
        Some(script) if has(options, "c", "command") => Some(Inner::Script(script.text.clone())),
        Some(file) if !has(options, "s", "") => script_file(Some(file)),
        _ => Some(Inner::Stdin),
    }
}

/// A script on disk is not looked into.
fn script_file(file: Option<&Word>) -> Option<Inner<'static>> {
    match file? {
        file if file.pipe => Some(Inner::Generated),
        file if among(&file.text, "/dev/stdin /dev/fd/0 /proc/self/fd/0") => Some(Inner::Stdin),
        _ => None,
    }
}

fn interpreter(arguments: &[Word]) -> Option<Inner<'_>> {
    let (options, operands) = split(arguments, "", "");
    match operands.first() {
        _ if options.iter().any(|option| option.text == "-") => Some(Inner::ForeignStdin),
        None if !has(options, "cemr", "eval") => Some(Inner::ForeignStdin),
        Some(file) if file.pipe && options.is_empty() => Some(Inner::Generated),
        _ => None,
    }
}
