//! Batches, evaluations and verdicts as library functions, on flows in Rust.

use flowact::{
    AnyFlow, Message, Runtime,
    eval::{Batch, Evaluation, Progress, Rows, Rules},
    json,
};

#[derive(serde::Deserialize)]
struct Sum {
    question: String,
}

async fn runtime() -> Runtime {
    let length = AnyFlow::from_fn(async |_, Sum { question }| Ok(json!({"answer": question.len()})));
    crate::support::builder(&[]).flow("length", length).start().await.unwrap()
}

fn rows() -> Rows {
    Rows::of([json!({"question": "abc", "answer": 3}), json!({"question": "ab", "answer": 5})]).unwrap()
}

fn collect<T>(items: &mut Vec<T>) -> impl FnMut(Progress<T>) -> flowact::Result<()> {
    move |progress| {
        if let Progress::Item(item) = progress {
            items.push(item);
        }
        Ok(())
    }
}

#[tokio::test]
async fn a_flow_in_rust_is_evaluated_from_a_task_of_its_own_and_tenants_share_no_attempt() {
    let evaluate = async {
        let (runtime, mut evaluation, mut attempts) =
            (runtime().await, Evaluation::new(rows(), ["length"]), Vec::new());
        for tenant in ["a", "a", "b"] {
            evaluation.tenant = tenant.into();
            let report = runtime.evaluate(&evaluation, collect(&mut attempts)).await.unwrap();
            assert_eq!(report.summary()["flows"]["length"]["score"]["mean"], 0.5);
        }
        Vec::from_iter(attempts.iter().map(|attempt| attempt.stored))
    };
    assert_eq!(tokio::spawn(evaluate).await.unwrap(), [false, false, true, true, false, false]);
}

#[tokio::test]
async fn a_batchs_replies_are_judged() {
    let work = async {
        let (runtime, mut ended, mut verdicts) = (runtime().await, Vec::new(), Vec::new());
        runtime.batch(&Batch::new("length", rows()), collect(&mut ended)).await.unwrap();
        ended.sort_by_key(|row| row.row);
        let solution = |row: flowact::eval::BatchRow| json!({"task_id": row.row, "completion": row.run.unwrap().reply::<Message>().unwrap()["answer"]});
        let solutions = Rows::of(ended.into_iter().map(solution)).unwrap();
        runtime.judge(&rows(), &solutions, &Rules::default(), collect(&mut verdicts)).await.unwrap();
        Vec::from_iter(verdicts.iter().map(|judged| judged.passed))
    };
    assert_eq!(tokio::spawn(work).await.unwrap(), [true, false]);
}
