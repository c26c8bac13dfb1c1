use super::*;

on_both!(
    pages_neither_skip_nor_repeat,
    judge_latency_and_holds_are_summed,
    a_timeline_puts_workers_and_the_audit_under_their_task,
    turns_come_by_conversation_with_their_usage,
);

async fn pages_neither_skip_nor_repeat(database: Database) {
    let ids = [1, 2, 3, u64::MAX, u64::MAX - 1];
    let tied = ids.map(|id| DecisionRecord { id: Id(id), ..decision(0) });
    let others = [
        DecisionRecord { key: "b".into(), ..decision(8) },
        DecisionRecord { session: "t".into(), ..decision(9) },
    ];
    let ledger = store(&database, [], tied.into_iter().chain(others)).await;
    let mut query =
        DecisionQuery { filter: of_key("a"), session: Some("s".into()), before: None, limit: 2 };
    let mut seen = Vec::new();
    for _ in 0..3 {
        let page = ledger.history().decisions(&query).await.unwrap();
        seen.extend(page.decisions.iter().map(|it| it.decision.id.0));
        query.before = page.next.map(|next| next.to_string().parse().unwrap());
    }
    assert_eq!((seen, query.before), (vec![3, 2, 1, u64::MAX, u64::MAX - 1], None));
    assert_eq!(ledger.history().decision(Some("a"), Id(8)).await.unwrap(), None);
}

async fn judge_latency_and_holds_are_summed(database: Database) {
    let timed = (1..=20).map(|n| DecisionRecord { judge_ms: Some(n as u32 * 10), ..decision(n) });
    let held = DecisionRecord { hold: Some(HoldCause::NoJudge), ..decision(21) };
    let ledger = store(&database, [], timed.chain([held])).await;
    let expected = JudgeStats {
        decisions: 21,
        judged: 20,
        holds: 1,
        holds_by_cause: [(HoldCause::NoJudge, 1)].into(),
        latency_ms: Some(Latency { mean: 105, p50: 100, p95: 190, max: 200 }),
    };
    assert_eq!(ledger.history().judge_stats(&of_key("a")).await.unwrap(), expected);
    assert_eq!(ledger.history().judge_stats(&of_key("b")).await.unwrap().latency_ms, None);
}

async fn a_timeline_puts_workers_and_the_audit_under_their_task(database: Database) {
    let failover = CallRecord {
        at: after(2),
        purpose: Purpose::Discarded,
        outcome: Outcome::Failed,
        error: Some(ErrorClass::RateLimit),
        effort: Some(Effort::High),
        usage: None,
        first_output_ms: Some(3),
        ..call()
    };
    let work = |conversation, at, route: &str| CallRecord {
        conversation: Id(conversation),
        at: after(at),
        route: route.parse().unwrap(),
        step: StepKind::Worker,
        task: Some(Id(1)),
        ..call()
    };
    let calls = [failover.clone(), work(7, 3, "z/z"), work(7, 4000, "a/a"), work(8, 5, "z/z")];
    let placement = DecisionRecord { step: StepKind::Worker, conversation: Id(7), ..decision(3) };
    let ledger = store(&database, calls, [decision(1), placement]).await;
    let audited = AuditRecord {
        task: Id(1),
        at: after(9),
        key: "a".into(),
        session: "s".into(),
        result: AuditResult::Flagged,
        findings: vec!["a worker failed".into()],
        rounds: 1,
        workers: 2,
        workers_failed: 1,
        cap: None,
    };
    ledger.record(Entry::Audit(AuditRecord { result: AuditResult::Pass, ..audited.clone() }));
    ledger.record(Entry::Audit(audited.clone()));
    ledger.flush().await;

    let history = ledger.history();
    let timeline = history.timeline(Some("a"), "s").await.unwrap();
    let [Event::Turn { workers, audit, .. }, Event::Call(call)] = &timeline.events[..] else {
        panic!("{timeline:?}")
    };
    assert_eq!((call, audit), (&failover, &Some(audited)));
    let rows = workers
        .iter()
        .map(|it| (it.route.as_ref().unwrap().as_str(), it.spent.calls, it.placement.is_some()));
    assert_eq!(rows.collect::<Vec<_>>(), [("a/a", 2, true), ("z/z", 1, false)]);
    assert_eq!(history.task_spend(None, Id(1)).await.unwrap().total.cost_usd, Some(NanoUsd(300)));
    assert_eq!(history.timeline(Some("b"), "s").await.unwrap().events, []);
    assert_eq!(history.task_spend(Some("b"), Id(1)).await.unwrap().total, Spent::default());
}

async fn turns_come_by_conversation_with_their_usage(database: Database) {
    let under = |purpose| CallRecord { decision: Some(Id(1)), purpose, at: after(60), ..call() };
    let calls = [Purpose::Client, Purpose::Client, Purpose::Judge].map(under);
    let decisions =
        [decision(3), DecisionRecord { conversation: Id(2), ..decision(2) }, decision(1)];
    let ledger = store(&database, calls, decisions).await;
    let mut turns = Vec::new();
    let filter = Filter { until: Some(after(10)), ..of_key("a") };
    ledger.history().each_turn(&filter, |turn| turns.push(turn)).await.unwrap();
    ledger.history().each_turn(&of_key("b"), |turn| turns.push(turn)).await.unwrap();
    let seen = turns.iter().map(|it| (it.decision.id.0, it.spent.usage.map(|it| it.prompt())));
    assert_eq!(seen.collect::<Vec<_>>(), [(1, Some(80)), (3, None), (2, None)]);
    assert_eq!((turns[0].smallest_prompt, turns[0].last_at), (Some(40), Some(after(60))));
}
