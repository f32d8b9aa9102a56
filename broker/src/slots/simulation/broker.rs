//! A broker of a simulation, and its way to the others.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    num::NonZeroU32,
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use kynomesh_load::meter::REPORT_PERIOD;
use kynomesh_proto::daemon::{AdmissionRules, LoadReport, Plan};
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};

use super::{
    daemon::Daemon,
    process::{Link, Process, State},
};
use crate::{
    admission::{Admission, Applicant, CallerKey, Cap, Leader, Lender, Permit, Refusal},
    config::limits,
    siblings::Siblings,
    slots::{
        leases::Leases,
        loans::Loan,
        renewals::{Renewal, Renewer, renew_leases},
    },
};

/// The least time between two reports.
pub(super) const CHANGE_PERIOD: Duration = Duration::from_millis(100);

/// The process that is at each address now.
pub(super) struct Addresses {
    pub(super) daemon: RefCell<Rc<Daemon>>,
    pub(super) brokers: RefCell<BTreeMap<String, Rc<Broker>>>,
}

pub(super) struct Broker {
    pub(super) id: u64,
    pub(super) address: String,
    pub(super) process: Rc<Process>,
    pub(super) admission: Admission<Network>,
    pub(super) network: Network,
    pub(super) is_draining: Cell<bool>,
}

#[derive(Clone)]
pub(super) struct Network {
    process: Rc<Process>,
    leases: Arc<Leases>,
    siblings: Rc<Siblings>,
    addresses: Rc<Addresses>,
}

impl Broker {
    /// As in a set, it has one slot until its first plan.
    pub(super) fn start(
        id: u64,
        port: u64,
        rules: AdmissionRules,
        addresses: &Rc<Addresses>,
    ) -> Rc<Self> {
        let cap = Arc::new(Cap::new(NonZeroU32::new(1)));
        cap.set_rules(rules);
        let process = Process::start(Duration::from_millis(1 + id % 3));
        let network = Network {
            process: process.clone(),
            leases: Leases::new(id, cap.clone()).into(),
            siblings: Rc::default(),
            addresses: addresses.clone(),
        };
        process.spawn(renew_leases(network.leases.clone(), network.clone()));
        let admission = Admission::new(cap, Some(network.clone()));
        let address = format!("127.0.0.1:{port}");
        let this =
            Rc::new(Self { id, address, process, admission, network, is_draining: false.into() });
        addresses.brokers.borrow_mut().insert(this.address.clone(), this.clone());
        this.process.spawn(this.clone().stay_in_touch());
        this
    }

    pub(super) fn leads(&self) -> bool {
        self.admission.cap.leader() == Leader::ThisBroker
    }

    async fn stay_in_touch(self: Rc<Self>) {
        let Network { leases, siblings, addresses, .. } = &self.network;
        loop {
            let daemon = addresses.daemon.borrow().clone();
            let link = Link(self.process.clone(), daemon.process.clone());
            let (sender, mut plans) = watch::channel(Plan::default());
            let follow_plans = async {
                while plans.changed().await.is_ok() {
                    let plan = plans.borrow_and_update().clone();
                    link.cross().await;
                    siblings.apply_plan(&plan);
                    leases.apply_plan(&plan);
                }
            };
            let mut state = daemon.process.state.subscribe();
            tokio::select! {
                biased;
                _ = state.wait_for(|it| *it == State::Killed) => {}
                () = follow_plans => {}
                () = self.report(&daemon, &link, &sender) => {}
            }
            sleep(Duration::from_millis(500)).await;
        }
    }

    async fn report(&self, daemon: &Rc<Daemon>, link: &Link, plans: &watch::Sender<Plan>) {
        let cap = &self.admission.cap;
        let urgent_state = || (cap.held(), cap.leader(), self.is_draining.get());
        loop {
            let (sent, at, (number, held, queue)) =
                (urgent_state(), Instant::now(), cap.next_report());
            let report = LoadReport {
                id: self.id,
                sibling_address: self.address.clone(),
                draining: self.is_draining.get(),
                number,
                held,
                queue: Some(queue),
                ..LoadReport::default()
            };
            link.cross().await;
            // A replica that is frozen or cut off still counts as ready.
            let ready = self.network.addresses.brokers.borrow().len() as u32;
            let (to, plans) = (daemon.clone(), plans.clone());
            daemon.process.spawn(async move { to.on_report(report, plans, ready) });
            sleep(CHANGE_PERIOD).await;
            while at.elapsed() < REPORT_PERIOD && urgent_state() == sent && !cap.is_unsettled() {
                sleep(CHANGE_PERIOD).await;
            }
        }
    }
}

impl Network {
    /// The link to whichever broker is at that sibling's address, and that broker's leases.
    fn dial(&self, id: u64) -> Option<(Link, Arc<Leases>)> {
        let address = self.siblings.get(id)?.address.authority().to_string();
        let broker = self.addresses.brokers.borrow().get(&address)?.clone();
        Some((Link(self.process.clone(), broker.process.clone()), broker.network.leases.clone()))
    }

    async fn ask_for_slot(
        &self,
        id: u64,
        caller: CallerKey,
        lend: impl AsyncFnOnce(&Leases) -> Option<Result<Loan, Refusal>> + 'static,
    ) -> Option<Result<Permit, Refusal>> {
        let ((link, lender), watch) = (self.dial(id)?, self.leases.loans.watch_lender(id));
        let serving = link.clone();
        let open = move |loan: Loan| serving.serve(async move { loan.until_lapsed().await });
        let reply = link.ask(async move { Some(lend(&lender).await?.map(open)) }).await??;
        Some(
            reply.map(|end| {
                self.leases.loans.hold(watch, async move { link.hear(end).await }, caller)
            }),
        )
    }
}

impl Lender for Network {
    async fn borrow(&self) -> Option<Permit> {
        let own = Some(self.leases.id);
        for id in self.sibling_ids() {
            let lend = async move |it: &Leases| it.loans.lend(own).map(Ok);
            let asking = self.ask_for_slot(id, CallerKey::NOBODY, lend);
            if let Ok(Some(Ok(permit))) = timeout(limits::BORROW_TIME, asking).await {
                return Some(permit);
            }
        }
        None
    }

    async fn ask_leader(&self, id: u64, applicant: &Applicant) -> Option<Result<Permit, Refusal>> {
        let (own, applicant) = (Some(self.leases.id), *applicant);
        let lend = async move |it: &Leases| it.loans.lend_in_turn(own, &applicant).await;
        self.ask_for_slot(id, applicant.caller, lend).await
    }
}

impl Renewer for Network {
    fn sibling_ids(&self) -> Vec<u64> {
        self.siblings.all().iter().map(|it| it.id).collect()
    }

    async fn renew(&self, id: u64) -> Option<Renewal> {
        let ((link, other), own) = (self.dial(id)?, self.leases.id);
        link.ask(async move { Renewal::From(other.id, other.answer_renewal(own)) }).await
    }
}
