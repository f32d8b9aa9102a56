//! The routes of each port. A line of the record is a port, a path, and the status of a GET.
//!
//! Routes cannot be listed from outside, so new ones are added to the record by hand.

use serde_json::json;

use super::{fake_cluster::Controller, record};
use crate::support::*;

#[tokio::test]
async fn every_route_still_answers() {
    let (broker, _agent) = brokered(&[]).await;
    let controller = Controller::start().await;
    let set = Set::of(&[sample("a", &[], json!({}))]).await;
    set.until("a", "a report", |agent| agent.reporting_replicas == 1).await;
    for line in record::lines("routes.txt") {
        let [port, path, status] = line.split(' ').collect::<Vec<_>>().try_into().unwrap();
        let address = match port {
            "broker" => broker.address.clone(),
            "broker-admin" => broker.admin.clone(),
            "controller-health" => controller.address("health.healthProbeBindAddress").await,
            "controller-metrics" => controller.address("metrics.bindAddress").await,
            "controller-pprof" => controller.address("pprofBindAddress").await,
            "daemon" => set.daemon.replace("http://", ""),
            _ => panic!("records/routes.txt names an unknown port: {line}"),
        };
        let answer = fetch(plain_client().get(format!("http://{address}{path}"))).await;
        assert_eq!(answer.status.as_str(), status, "records/routes.txt promises {line}");
    }
}
