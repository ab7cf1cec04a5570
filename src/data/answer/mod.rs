//! Finds the final answer in a worked solution, and tells whether two answers are the same.

use std::sync::LazyLock;

use regex::Regex;

/// Of a reply's markers, only so many of the last are looked at.
const MOST_MARKERS: usize = 4;
/// A longer answer is a worked solution.
const STATED_WORDS: usize = 8;

struct Patterns {
    /// What announces a final answer.
    marker: Regex,
    /// The letter of an option, before its text.
    label: Regex,
    number: Regex,
    /// Two numbers with no word between them but "or", "and" or "to", as in a list, a range or a date.
    lists_numbers: Regex,
    fraction: Regex,
    /// What LaTeX puts around words, and its sign for degrees.
    wrapping: Regex,
}

static PATTERNS: LazyLock<Option<Patterns>> = LazyLock::new(|| {
    Some(Patterns {
        marker: Regex::new(concat!(
            r"(?m)^A:|\\boxed\{|(?i:\banswer[*_]*(?::| is\b:?))",
            r"|(?i:\b(?:antwort|réponse|respuesta|resposta|risposta|ответ)[*_ ]*:)",
            r"|(?:答案|答え|正解|정답|คำตอบ|उत्तर)[*_ ]*(?:[是为為は은]|คือ|:)",
        ))
        .ok()?,
        label: Regex::new(r"^(?i:(?:option|choice) )?(?:\(([a-zA-Z])\)|([A-Z])(?:[).:,]|\s+[-–—(]|$)|([a-z])\))")
            .ok()?,
        // A dash after a word or digit is no sign.
        number: Regex::new(concat!(
            r"(?<minus>(?-u:\B)[-−])?[$€£]?(?<root>\\sqrt\{?|√)?",
            r"(?<digits>(?:[0-9]{1,3}(?:,[0-9]{3})+(?-u:\b)|[0-9]+)(?:\.[0-9]+)?|\B\.[0-9]+)",
            r"(?<exponent>[eE][-+]?[0-9]+\b)?(?:/(?<divisor>[0-9]+))?",
            // With any of these it is only part of a power, a product or a time.
            r"(?<more>\^\{?-?[0-9]*|\s*(?:\\sqrt\{?[0-9]*|√[0-9]*|\\pi|π)|:0*[1-9][0-9]*)?",
        ))
        .ok()?,
        lists_numbers: Regex::new(r"[0-9](?:,? (?:or|and|to) |, |\s*[-+*×;]\s*| |[./][0-9]+[./])[$€£]?[0-9]").ok()?,
        fraction: Regex::new(r"\\[dt]?frac\{([0-9]+)\}\{([0-9]+)\}").ok()?,
        wrapping: Regex::new(r"\\(?:text|textbf|mathrm)\{([^{}]*)\}|\^\\circ|\^\{\\circ\}").ok()?,
    })
});

/// The value that a data set's `answer` ends with.
#[cfg(feature = "eval")]
pub(crate) fn expected(answer: &str) -> &str {
    answer.rsplit("####").next().unwrap_or_default().trim()
}

/// Whether `reply` gives the expected value. Numbers are compared as numbers, and anything else as words.
#[cfg(feature = "eval")]
pub(crate) fn is_correct(expected: &str, reply: &str) -> bool {
    PATTERNS.as_ref().is_some_and(|patterns| patterns.agree(expected, reply))
}

/// The answer that a reply announces or, if it is a calculation that announces none, its last number.
pub(super) fn final_answer(reply: &str) -> Option<String> {
    let patterns = PATTERNS.as_ref()?;
    let reply = patterns.without_latex(&in_ascii(reply));
    let is_calculation = reply.split('=').skip(1).any(|result| patterns.opens_with_number(result));
    let result = || patterns.number.find_iter(&reply).last().filter(|_| is_calculation).map(|number| number.as_str());
    let mut answer = patterns.announced(&reply, is_calculation).or_else(result)?;
    // As in `Answer: \[` on a line of its own.
    if !answer.contains(char::is_alphanumeric) {
        answer = reply.rsplit_once(answer)?.1.lines().find(|line| !line.trim().is_empty())?;
    }
    let bare = answer.trim_matches(|letter: char| letter.is_whitespace() || "*_".contains(letter));
    bare.contains(char::is_alphanumeric).then(|| bare.trim_end_matches(['.', '*', '_']).to_owned())
}

/// The form that all ways of writing one answer share. Marks alone are no answer.
pub(crate) fn plain_answer(answer: &str) -> Option<String> {
    let patterns = PATTERNS.as_ref()?;
    patterns.plain(&patterns.without_latex(&in_ascii(answer)))
}

impl Patterns {
    fn plain(&self, answer: &str) -> Option<String> {
        let number = || self.stated_number(answer).map(|number| ((number * 1e9).round() / 1e9 + 0.0).to_string());
        let in_words = || Some(words(answer).join(" ")).filter(|words| words.contains(char::is_alphanumeric));
        yes_or_no(answer).or_else(|| self.letter(answer)).or_else(number).or_else(in_words)
    }

    /// The result of a calculation, the number that a few words open with, or the only one that is no part of a name.
    fn stated_number(&self, answer: &str) -> Option<f64> {
        let result = answer.rsplit('=').next()?;
        let (before, is_alone) = (&result[..self.number.find(result)?.start()], self.numbers(result).count() == 1);
        let is_stated = self.opens_with_number(result) && !self.lists_numbers.is_match(result) && is_short(result);
        let is_meant = is_stated || (is_alone && (self.opens_with_number(result) || !ends_in_name(before)));
        self.numbers(result).next().filter(|number| is_meant && number.is_finite())
    }

    fn opens_with_number(&self, text: &str) -> bool {
        self.number.find(text).is_some_and(|number| !text[..number.start()].contains(char::is_alphanumeric))
    }

    #[cfg(feature = "eval")]
    fn agree(&self, expected: &str, reply: &str) -> bool {
        let (expected, reply) = (self.without_latex(&in_ascii(expected)), self.without_latex(&in_ascii(reply)));
        let wanted = self.only_number(&expected);
        let announced = self.announced(&reply, wanted.is_some());
        let Some(wanted) = wanted else {
            let (given, wanted) = (announced.unwrap_or(&reply), words(&expected));
            let choice = yes_or_no(given).or_else(|| self.letter(given));
            return words(given) == wanted || choice.is_some_and(|choice| wanted == [choice]);
        };
        let given = match announced {
            // The result of `3 + 4 = 7` is at its end, and that of `7 apples in 2 bags` at its start.
            Some(line) => self.numbers(line.rsplit('=').next().unwrap_or_default()).next(),
            None => self.numbers(&reply).last(),
        };
        given.is_some_and(|given| (given - wanted).abs() <= 1e-9)
    }

    /// The one option that a line names: before the option's text, or among words of another script.
    fn letter(&self, line: &str) -> Option<String> {
        let line = line.trim().replace(['*', '_', '`'], "");
        let latin =
            Vec::from_iter(line.split(|letter: char| !letter.is_ascii_alphabetic()).filter(|it| !it.is_empty()));
        let is_letter = |word: &&str| word.len() == 1 && ("A"..="J").contains(word);
        // As in "A, B" or "(A) or (B)".
        let names_more = latin.iter().skip(1).find(|word| !["or", "and"].contains(word)).is_some_and(is_letter)
            && latin[0].len() == 1;
        let labelled = self.label.captures(&line).and_then(|found| found.iter().skip(1).flatten().next());
        let alone = latin
            .first()
            .filter(|first| is_letter(first) && !line.is_ascii() && latin.iter().all(|word| word == *first));
        labelled.filter(|_| !names_more).map(|letter| letter.as_str()).or(alone.copied()).map(str::to_lowercase)
    }

    fn without_latex(&self, text: &str) -> String {
        self.fraction
            .replace_all(&self.wrapping.replace_all(text, "$1"), "$1/$2")
            .replace("{,}", ",")
            .replace("\\$", "$")
            .replace("\\!", "")
            .replace("\\,", "")
    }

    /// The line, or the box, that the last marker opens.
    fn announced<'a>(&self, reply: &'a str, wants_number: bool) -> Option<&'a str> {
        // Before the last line, `####` is a Markdown heading.
        let after_hashes = reply.trim_end().lines().last()?.rsplit_once("####").map(|(_, value)| value);
        let reply = after_hashes.unwrap_or(reply);
        let markers: Vec<_> = self.marker.find_iter(reply).collect();
        let mut openings = markers.iter().rev().take(MOST_MARKERS).map(|marker| {
            let text = opened_by(marker.as_str(), &reply[marker.end()..]);
            // As in "I hope this answer is helpful".
            let is_aside = wants_number && marker.as_str().ends_with(['s', 'S']) && !self.number.is_match(text);
            (text, is_aside)
        });
        let last = openings.clone().next();
        openings.find(|(_, is_aside)| !is_aside).or(last).map(|(text, _)| text).or(after_hashes)
    }

    fn numbers(&self, text: &str) -> impl Iterator<Item = f64> {
        self.number.captures_iter(text).filter_map(|parts| {
            if parts.name("root").or(parts.name("more")).is_some() {
                return Some(f64::NAN);
            }
            let exponent = parts.name("exponent").map_or("", |exponent| exponent.as_str());
            let digits: f64 = (parts["digits"].replace(',', "") + exponent).parse().ok()?;
            let divisor: f64 = parts.name("divisor").map_or(Some(1.0), |divisor| divisor.as_str().parse().ok())?;
            Some(digits / divisor * if parts.name("minus").is_some() { -1.0 } else { 1.0 })
        })
    }

    #[cfg(feature = "eval")]
    fn only_number(&self, text: &str) -> Option<f64> {
        let text = text.trim_end_matches(['%', '.']);
        let is_whole = self.number.find(text).is_some_and(|number| number.len() == text.len());
        self.numbers(text).next().filter(|number| is_whole && !number.is_nan())
    }
}

pub(crate) fn is_short(answer: &str) -> bool {
    answer.split_whitespace().count() <= STATED_WORDS
}

/// As in "Yes, they should", and not as in "No one knows".
fn yes_or_no(answer: &str) -> Option<String> {
    let opening = words(answer.split([',', '.', ';', '!', ':', '(', '–', '—']).next()?.split(" - ").next()?);
    matches!(&opening[..], [word] if word == "yes" || word == "no").then(|| opening.concat())
}

/// Whether a number after this is part of a name, as in "Apollo 11" or "GPT-4".
fn ends_in_name(text: &str) -> bool {
    const QUALIFIERS: [&str; 8] = ["about", "approximately", "around", "exactly", "just", "only", "roughly", "total"];
    let word = text.split_whitespace().last().unwrap_or_default();
    let is_name = word.starts_with(char::is_uppercase) && word.ends_with(char::is_alphabetic);
    !text.ends_with([' ', '$', '(', '*']) || (is_name && !QUALIFIERS.contains(&&*word.to_lowercase()))
}

/// Wide forms and other scripts' digits and stops, as ASCII has them.
fn in_ascii(text: &str) -> String {
    let shifted = |letter: char, from: char, to: char| char::from_u32(letter as u32 - from as u32 + to as u32);
    let plain = |letter| match letter {
        '！'..='～' => shifted(letter, '！', '!'),
        '。' | '।' => Some('.'),
        '「' | '」' | '“' | '”' | '„' | '«' | '»' | '【' | '】' => Some('"'),
        _ => ['٠', '۰', '०', '০', '๐']
            .into_iter()
            .find_map(|zero| (letter >= zero).then(|| shifted(letter, zero, '0'))?.filter(char::is_ascii_digit)),
    };
    text.chars().map(|letter| plain(letter).unwrap_or(letter)).collect()
}

fn opened_by<'a>(marker: &str, rest: &'a str) -> &'a str {
    let rest = rest.trim_start_matches(|letter: char| letter.is_whitespace() || letter == '*');
    let mut depth = 1;
    let closes_box = |letter| {
        depth += i64::from(letter == '{') - i64::from(letter == '}');
        depth == 0
    };
    if marker.ends_with('{') { rest.split(closes_box).next() } else { rest.lines().next() }.unwrap_or_default()
}

/// Without letter case, spacing, and the marks that people and Markdown put around an answer.
fn words(text: &str) -> Vec<String> {
    let is_mark = |letter: char| letter.is_whitespace() || "*_`\"'$().!:".contains(letter);
    // Japanese and Korean end a statement with "is".
    let bare =
        ["です", "입니다"].into_iter().fold(text.trim_matches(is_mark), str::trim_end_matches).trim_matches(is_mark);
    bare.split_whitespace().map(str::to_lowercase).collect()
}

#[cfg(all(test, feature = "eval"))]
mod tests;
