use super::*;

#[test]
fn a_final_answer_is_found_however_it_is_written() {
    for (answer, reply) in [
        ("6 * 3 = 18\n#### 18", "18"),
        ("18", "She has 9 eggs, so she makes $18.00."),
        ("18", "**Answer:** 18 dollars for 9 eggs\nCheck: 18 / 2 = 9"),
        ("18", "The answer is 9 * 2 = 18"),
        ("18", "#### Step 1\nDouble 9.\n#### Result\nShe makes 18."),
        ("18", "#### Step 1\nNine eggs.\n#### Step 2\nDoubled, that is 18."),
        ("#### 1,200", "Final answer:\n\\[ \\boxed{\\$1{,}200} \\] over 3 days"),
        ("-3", "A: −3"),
        ("5", "It takes 3-5"),
        ("0.5", "\\boxed{\\frac{1}{2}}"),
        ("0.5", "about .5"),
        ("New York", "I think the answer is **new york**."),
        ("B", "(b)"),
        ("18", "Answer: 18\n\nI hope this answer is helpful!"),
        ("Paris", "\\boxed{\\text{Paris}}"),
        ("90", "\\boxed{90^\\circ}"),
        ("18", "Answer: 18 cm^2"),
        ("100000", "Answer: 1e5"),
        ("3:45", "Answer: 3:45"),
        ("B", "Answer: B) Paris"),
        ("B", "The answer is **(B)** a large city"),
        ("B", "Answer: B - Vitamin C"),
        ("B", "所以答案是Ｂ。"),
        ("B", "정답은 B입니다."),
        ("1200", "答案：1,200元"),
        ("-3", "结果是-3。"),
        ("42", "الجواب ٤٢"),
        ("東京", "答えは「東京」です。"),
    ] {
        assert!(is_correct(expected(answer), reply), "{answer:?} and {reply:?}");
    }
}

#[test]
fn the_right_number_in_the_wrong_place_does_not_count() {
    for (answer, reply) in [
        ("18", "18 eggs less 2 leaves 16"),
        ("18", "We get 18. Answer: 19"),
        ("18", "We get 18. Answer: unknown"),
        ("18", "180"),
        ("18", "-18"),
        ("18", "18.5"),
        ("2", "1/2"),
        ("1000000007", "1000000008"),
        ("18", ""),
        ("York", "New York"),
        ("18", "We get 18. The answer is unknown"),
        ("2", "\\boxed{2\\sqrt{3}}"),
        ("2", "\\boxed{\\sqrt{2}}"),
        ("2", "Answer: 2^10"),
        ("1", "Answer: 1e5"),
        ("3", "Answer: 3:45"),
        ("5", "We meet at 3:45"),
        ("10", "It is 2^10"),
        ("A", "Answer: A large city"),
        ("A", "Answer: (A) or (B)"),
        ("A", "答案是A或B"),
        ("B", "Answer: C) Plan B"),
    ] {
        assert!(!is_correct(answer, reply), "{answer:?} and {reply:?}");
    }
}

#[test]
fn votes_that_mean_the_same_have_one_form_which_eval_takes_for_that_answer() {
    for (plain, answers) in [
        ("18", &["18", "$18", "18 dollars", "**18.00**", "9 * 2 = 18", "She makes $18 a day", "About 18", "１８"][..]),
        ("0.5", &["1/2", ".5", "\\frac{1}{2}"]),
        ("1200", &["$1,200", "1200 jars in 3 crates"]),
        ("yes", &["Yes", "yes, they should", "\"Yes.\""]),
        ("b", &["B", "(b)", "B) Paris"]),
        ("new york", &["New York", "\"new  york\"."]),
    ] {
        for answer in answers {
            assert_eq!(plain_answer(answer).as_deref(), Some(plain), "{answer}");
            assert!(is_correct(plain, &format!("Answer: {answer}")), "{answer}");
        }
    }
}

#[test]
fn votes_that_differ_stay_apart_and_marks_are_no_vote() {
    for (one, other) in [
        ("Apollo 11", "Route 11"),
        ("GPT-4", "4"),
        ("3 or 4", "3"),
        ("2, 3, 5", "2, 4, 8"),
        ("10:15", "10:45"),
        ("2021-09-01", "2021-10-01"),
        ("1.2.3", "1.2.4"),
        ("No one", "no"),
        ("-3", "3"),
    ] {
        assert_ne!(plain_answer(one), plain_answer(other));
    }
    assert_eq!(["\"", "**", " ", "…"].map(plain_answer), [const { None }; 4]);
}

#[test]
fn a_final_answer_is_announced_or_ends_a_calculation() {
    for (reply, answer) in [
        ("Answer: 5? No.\n**Answer:** Four.", Some("Four")),
        ("**Answer:**\n\\[\n7\n\\]", Some("7")),
        ("So the answer is \\boxed{7}.", Some("7")),
        ("3 + 4 = 7, so she has 7 left and pays $14.", Some("$14")),
        ("Cars should go by 2030.", None),
        ("Answer: \"", None),
        ("Answer:", None),
    ] {
        assert_eq!(final_answer(reply).as_deref(), answer, "{reply}");
    }
}
