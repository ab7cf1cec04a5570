//! The examples in a Python function's docstring, as public tests.

use std::sync::LazyLock;

use regex::Regex;

use crate::sandbox::Test;

struct Patterns {
    /// A part of a Python literal.
    token: Regex,
    /// What stands between a call and its result.
    arrow: Regex,
}

static PATTERNS: LazyLock<Option<Patterns>> = LazyLock::new(|| {
    Some(Patterns {
        token: Regex::new(
            r#"^[ \t]*(?:-?[0-9]+(?:\.[0-9]+)?\b|'[^'\\\n]*'|"[^"\\\n]*"|(?:True|False|None)\b|[\[\](){},:])"#,
        )
        .ok()?,
        arrow: Regex::new(r"^(?:[ \t]*(?:#[ \t]*)?(?:=+>|->|➞|==?|(?:should )?returns?:?)|[ \t]*\r?\n)").ok()?,
    })
});

/// Only examples that consist of literals are taken, so that none fails for its own syntax.
pub(super) fn tests(prompt: &str, function: &str) -> Vec<Test> {
    let Some(patterns) = PATTERNS.as_ref() else { return Vec::new() };
    let example = |(start, _)| {
        let (before, rest): (&str, &str) = prompt.split_at(start);
        let (arguments, rest) = patterns.literal(&rest[function.len()..])?;
        let (result, after) = patterns.literal(&rest[patterns.arrow.find(rest)?.end()..])?;
        let remark = after.lines().next().unwrap_or_default().trim().trim_matches(['.', ',']);
        let stands_alone = !before.ends_with(|letter: char| letter.is_alphanumeric() || letter == '_')
            && (remark.is_empty() || remark.starts_with('#'));
        let check = match result.parse::<f64>() {
            Ok(_) if result.contains('.') => format!("abs((got := {function}{arguments}) - {result}) < 1e-6"),
            _ => format!("(got := {function}{arguments}) == {result}"),
        };
        stands_alone.then(|| Test::code(format!("assert {check}, f'got {{got!r}}'")))
    };
    prompt.match_indices(&format!("{function}(")).filter_map(example).collect()
}

impl Patterns {
    /// The literal that the text opens with, and the rest.
    fn literal<'a>(&self, text: &'a str) -> Option<(&'a str, &'a str)> {
        let (mut end, mut depth, mut follows_value) = (0, 0_usize, false);
        loop {
            let token = self.token.find(&text[end..])?.as_str();
            end += token.len();
            (depth, follows_value) = match token.trim_start() {
                "]" | ")" | "}" => (depth.checked_sub(1)?, true),
                "," | ":" if follows_value && depth > 0 => (depth, false),
                "," | ":" => return None,
                _ if follows_value => return None,
                "[" | "(" | "{" => (depth + 1, false),
                // Python takes no integer with a zero before it.
                number if number.starts_with('0') && number.len() > 1 && !number.contains('.') => return None,
                _ => (depth, true),
            };
            if depth == 0 {
                return Some((text[..end].trim_start(), &text[end..]));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn examples_of_literals_become_tests_however_they_are_written_and_others_are_left_out() {
        let prompt = "def f(a, b):\n    >>> f([1, -2], 'a)')\n    [(1, 2)]\n    f(1, 2) ➞ True  # why\n    \
            f(2, 1) should return 0.5.\n    f(n, 1) == 2\n    f(3, 1) => 1 + 2\n    leaf(1) == 2\n    f(1 2) == 3\n    \
            >>> f(0, 0)\n    >>> f(0, 1)\n    true\n";
        let checks =
            ["(got := f([1, -2], 'a)')) == [(1, 2)]", "(got := f(1, 2)) == True", "abs((got := f(2, 1)) - 0.5) < 1e-6"];
        let wanted = checks.map(|check| json!({"code": format!("assert {check}, f'got {{got!r}}'")}));
        assert_eq!(json!(super::tests(prompt, "f")), json!(wanted));
    }
}
