//! The live table.

use kynomesh_daemon::Summary;

use super::load::Tally;

pub(super) fn render(agents: &[Summary], tally: &Tally) -> String {
    let Tally { rate, answered, failed, .. } = tally;
    let row = |[agent, inflight, knee, replicas, reason]: [&str; 5]| {
        format!("{agent:<12} {inflight:>9} {knee:>6}  {replicas:<16} {reason}")
    };
    let mut lines = vec![
        format!("{rate:.0} calls a second; {answered} answered, {failed} failed"),
        row(["AGENT", "IN FLIGHT", "KNEE", "REPLICAS", "WHY"]),
    ];
    for agent in agents {
        let knee = match agent.knee_at_least {
            Some(calls) => format!("≥{calls:.0}"),
            None => format!("{:.1}", agent.knee),
        };
        let (ready, desired) = (agent.ready_replicas, agent.desired_replicas);
        let bar = "■".repeat(ready as usize) + &"□".repeat(desired.saturating_sub(ready) as usize);
        let (inflight, replicas) =
            (format!("{:.1}", agent.inflight), format!("{ready}/{desired} {bar}"));
        lines.push(row([&agent.name, &inflight, &knee, &replicas, &agent.reason]));
    }
    lines.join("\n")
}
