//! Verdicts as JUnit's XML, which CI servers show.

use std::fmt::Write;

use super::Verdict;

/// Each file is a suite.
pub(crate) fn junit(files: &[(String, Vec<Verdict>)]) -> String {
    let mut xml = String::from("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n");
    for (file, verdicts) in files {
        let (file, failed) = (escaped(file), verdicts.iter().filter(|verdict| !verdict.failures.is_empty()).count());
        let _ = writeln!(xml, r#"  <testsuite name="{file}" tests="{}" failures="{failed}">"#, verdicts.len());
        for Verdict { name, failures, took, .. } in verdicts {
            let _ = write!(
                xml,
                r#"    <testcase name="{}" classname="{file}" time="{:.3}">"#,
                escaped(name),
                took.as_secs_f64()
            );
            if let Some(first) = failures.first().and_then(|first| first.lines().next()) {
                let _ =
                    write!(xml, r#"<failure message="{}">{}</failure>"#, escaped(first), escaped(&failures.join("\n")));
            }
            xml.push_str("</testcase>\n");
        }
        xml.push_str("  </testsuite>\n");
    }
    xml + "</testsuites>\n"
}

/// XML 1.0 has no way to write most control characters.
fn escaped(text: &str) -> String {
    let is_unwritable =
        |letter: char| (letter.is_control() && letter != '\n') || matches!(letter, '\u{fffe}' | '\u{ffff}');
    minijinja::HtmlEscape(&text.replace(is_unwritable, "\u{fffd}")).to_string().replace("&#x2f;", "/")
}
