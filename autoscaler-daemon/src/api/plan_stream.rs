//! The shape that a broker's stream and the activator's share: reports come in, and plans go out.

use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use tokio::sync::watch;
use tonic::{Response, Status, Streaming};

pub(super) type Plans<P> = BoxStream<'static, Result<P, Status>>;

/// Gives each report to `on_report`, with the sender of this stream's plans. An error from that ends
/// the stream. A plan that is due goes out before the next report is read.
pub(super) fn answer_with_plans<R: Send + 'static, P: Clone + Default + Send + Sync + 'static>(
    reports: Streaming<R>,
    on_report: impl Fn(R, &watch::Sender<P>) -> Result<(), Status> + Send + 'static,
) -> Response<Plans<P>> {
    let state = (reports, on_report, watch::channel(P::default()));
    let plans = stream::try_unfold(state, |(mut reports, on_report, (sender, mut plans))| async {
        loop {
            let report = tokio::select! {
                biased;
                _ = plans.changed() => break,
                report = reports.message() => report?,
            };
            let Some(report) = report else { return Ok(None) };
            on_report(report, &sender)?;
        }
        let plan = plans.borrow_and_update().clone();
        Ok(Some((plan, (reports, on_report, (sender, plans)))))
    });
    Response::new(plans.boxed())
}
