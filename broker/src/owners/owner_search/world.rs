//! Brokers and their daemon on a simulated network, which delays and drops messages. The searches,
//! the promises and the arbiter are the real ones. The clock is paused, and the seed decides all else.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use kynomesh_load::{arbiter::Arbiter, meter::REPORT_PERIOD};
use kynomesh_proto::daemon::{OwnerHints, OwnerQuery, Plan};

use super::{super::early_askers::EarlyAskers, *};
use crate::siblings::Answers;

const LONGEST_PLAN_MILLIS: u64 = 300;
/// How long a new broker waits for a plan that lists its early askers, since one may have left.
const JOIN_TIME: Duration = Duration::from_millis(2 * LONGEST_PLAN_MILLIS);

/// The brokers' addresses by their ids, with a number that rises at each change.
type Members = (u64, BTreeMap<u64, usize>);

/// One run of a broker. A restart makes a new one at the same address, for the same agent.
pub(super) struct Broker {
    id: u64,
    address: usize,
    tasks: Arc<TaskTable>,
    claims: Arc<Claims>,
    promise: Arc<ContextPromise>,
    early_askers: EarlyAskers,
    started: Instant,
    /// As of the last plan that has reached it.
    siblings: RefCell<Option<Members>>,
    /// Until then nothing passes between it and the daemon.
    cut_off_until: Cell<Instant>,
}

pub(super) struct World {
    random: RefCell<Rng>,
    /// By address. A broker that has left is absent.
    brokers: RefCell<Vec<Option<Rc<Broker>>>>,
    /// The contexts that each address's agent has served.
    served: RefCell<BTreeMap<usize, BTreeSet<IdHash>>>,
    plans: Cell<u64>,
    /// With a number for each run of the daemon.
    arbiter: RefCell<(u64, Arbiter)>,
    began: Instant,
    loses_one_in: u64,
    /// How many questions brokers have put to their siblings.
    pub(super) questions: Cell<usize>,
}

struct Network(Rc<World>, Rc<Broker>);

impl SiblingNetwork for Network {
    fn members(&self) -> Option<Vec<u64>> {
        let members: Vec<_> = self.1.siblings.borrow().as_ref()?.1.keys().copied().collect();
        let has_joined = self.1.early_askers.have_been_listed(|id| members.contains(&id));
        (has_joined || self.1.started.elapsed() > JOIN_TIME).then_some(members)
    }

    /// Where messages are lost, the likely owners are wild guesses.
    async fn hints(&self, ids: Vec<u64>, claims: Vec<u64>) -> Option<OwnerHints> {
        let Self(world, asker) = self;
        let query = OwnerQuery { agent: String::new(), ids, asker: asker.id, claims };
        world.carry_for_daemon(asker).await?;
        let hints = world.arbiter.borrow_mut().1.answer(&query, world.began.elapsed());
        world.carry_for_daemon(asker).await?;
        let guess = |_| if world.below(world.loses_one_in) < 5 { world.any_broker().id } else { 0 };
        Some(OwnerHints { brokers: query.ids.iter().map(guess).collect(), ..hints })
    }

    async fn ask(&self, sibling: u64, ids: &[IdHash]) -> Result<Answers, NoAnswer> {
        let Self(world, asker) = self;
        world.questions.update(|it| it + 1);
        let address = asker.siblings.borrow().as_ref().and_then(|it| it.1.get(&sibling).copied());
        world.carry().await.ok_or(NoAnswer::NotYet)?;
        let other = address.and_then(|at| world.brokers.borrow()[at].clone());
        let knows_asker = |it: &Rc<Broker>| {
            it.siblings.borrow().as_ref().is_none_or(|(_, all)| all.contains_key(&asker.id))
        };
        let other = other.filter(knows_asker).ok_or(NoAnswer::NotYet)?;
        if other.siblings.borrow().is_none() {
            other.early_askers.add(asker.id);
        }
        let each = ids.iter().map(|id| answer(*id, &other.tasks, &other.claims)).collect();
        world.carry().await.ok_or(NoAnswer::NotYet)?;
        Ok(Answers { may_have_unseen_tasks: false, each })
    }
}

impl Broker {
    /// It never takes an older list after a newer.
    fn learn(&self, (number, mut others): Members) {
        others.remove(&self.id);
        let mut siblings = self.siblings.borrow_mut();
        if siblings.as_ref().is_none_or(|(last, _)| *last < number) {
            *siblings = Some((number, others));
        }
    }
}

impl World {
    /// Call it on a `LocalSet`.
    pub(super) fn start(seed: u64, brokers: usize, loses_one_in: u64) -> Rc<Self> {
        let world = Rc::new(Self {
            random: Rng::with_seed(seed).into(),
            brokers: RefCell::default(),
            served: RefCell::default(),
            plans: 0.into(),
            arbiter: RefCell::default(),
            began: Instant::now(),
            loses_one_in,
            questions: 0.into(),
        });
        (0..brokers).for_each(|address| world.start_broker(address));
        world
    }

    pub(super) fn below(&self, limit: u64) -> u64 {
        self.random.borrow_mut().u64(..limit)
    }

    pub(super) async fn wait_up_to(&self, millis: u64) {
        sleep(Duration::from_millis(self.below(millis))).await;
    }

    /// One message's way. Most are quick, and some are very slow.
    async fn carry(&self) -> Option<()> {
        self.wait_up_to(if self.below(20) == 0 { 200 } else { 5 }).await;
        (self.below(self.loses_one_in) != 0).then_some(())
    }

    async fn carry_for_daemon(&self, broker: &Broker) -> Option<()> {
        self.carry().await.filter(|()| Instant::now() >= broker.cut_off_until.get())
    }

    fn any_broker(&self) -> Rc<Broker> {
        let all: Vec<_> = self.brokers.borrow().iter().flatten().cloned().collect();
        self.random.borrow_mut().choice(all).unwrap()
    }

    fn is_running(&self, broker: &Broker) -> bool {
        self.brokers.borrow()[broker.address].as_ref().is_some_and(|it| it.id == broker.id)
    }

    /// A broker that restarts finds again what its agent has.
    fn start_broker(self: &Rc<Self>, address: usize) {
        let tasks = Arc::new(TaskTable::new(Duration::from_secs(900)));
        self.served.borrow_mut().entry(address).or_default().iter().for_each(|id| tasks.own(*id));
        let broker = Rc::new(Broker {
            id: self.below(u64::MAX),
            address,
            tasks,
            claims: Arc::default(),
            promise: Arc::default(),
            early_askers: EarlyAskers::default(),
            started: Instant::now(),
            siblings: None.into(),
            cut_off_until: Instant::now().into(),
        });
        let mut brokers = self.brokers.borrow_mut();
        let length = brokers.len().max(address + 1);
        brokers.resize(length, None);
        brokers[address] = Some(broker.clone());
        drop(brokers);
        self.send_members();
        task::spawn_local(self.clone().report(broker));
    }

    /// Its conversations end with it, so their contexts may be taken anew.
    fn stop_broker(self: &Rc<Self>, address: usize) {
        self.brokers.borrow_mut()[address] = None;
        self.served.borrow_mut().remove(&address);
        self.send_members();
    }

    fn members(&self) -> Members {
        let brokers = self.brokers.borrow();
        (self.plans.get(), brokers.iter().flatten().map(|it| (it.id, it.address)).collect())
    }

    /// Each broker hears of a change at a time of its own. One that is cut off does so afterwards.
    fn send_members(self: &Rc<Self>) {
        self.plans.update(|it| it + 1);
        for broker in self.brokers.borrow().iter().flatten().cloned() {
            let (world, members) = (self.clone(), self.members());
            task::spawn_local(async move {
                world.wait_up_to(LONGEST_PLAN_MILLIS).await;
                if broker.siblings.borrow().is_some() {
                    tokio::time::sleep_until(broker.cut_off_until.get()).await;
                }
                broker.learn(members);
            });
        }
    }

    /// A broker's stream of reports and plans. It breaks when a message is lost, or the daemon restarts.
    async fn report(self: Rc<Self>, broker: Rc<Broker>) {
        let mut daemon = self.arbiter.borrow().0;
        for number in (1..).take_while(|_| self.is_running(&broker)) {
            let promise =
                broker.promise.for_report(number, || all_ids(&broker.tasks, &broker.claims));
            let exchange = async {
                // A report may be held up for longer than a promise lasts.
                if self.below(self.loses_one_in) == 0 {
                    self.wait_up_to(5000).await;
                }
                self.carry_for_daemon(&broker).await?;
                let (plan, members) = {
                    let (now, mut arbiter) = (self.began.elapsed(), self.arbiter.borrow_mut());
                    let arbiter = (arbiter.0 == daemon).then_some(&mut arbiter.1)?;
                    arbiter.on_report(broker.id, number, promise, now);
                    let (wants_promises, promise) =
                        (arbiter.wants_promises(now), arbiter.promise_of(broker.id));
                    (
                        Plan { answers: number, wants_promises, promise, ..Plan::default() },
                        self.members(),
                    )
                };
                self.carry_for_daemon(&broker).await?;
                broker.learn(members);
                broker.promise.apply_plan(&plan);
                Some(())
            };
            if exchange.await.is_none() {
                broker.promise.note_cut_off();
                daemon = self.arbiter.borrow().0;
            }
            let _ = timeout(REPORT_PERIOD, broker.promise.withdrawn.notified()).await;
        }
    }

    /// Brokers join, leave, restart and lose the daemon, and the daemon restarts.
    pub(super) async fn cause_faults(self: &Rc<Self>) {
        loop {
            self.wait_up_to(2000).await;
            let count = self.brokers.borrow().iter().flatten().count();
            let (some, new) = (self.any_broker(), self.brokers.borrow().len());
            match self.below(12) {
                0..3 if count < 8 => self.start_broker(new),
                3..6 if count > 2 => self.stop_broker(some.address),
                6..9 => {
                    some.cut_off_until.set(Instant::now() + Duration::from_millis(self.below(8000)))
                }
                9 => _ = self.arbiter.replace_with(|(run, _)| (*run + 1, Arbiter::default())),
                _ => self.start_broker(some.address),
            }
        }
    }

    /// A send that names this context. Returns whether it has found its replica.
    pub(super) async fn send(self: &Rc<Self>, context: IdHash) -> bool {
        let broker = self.any_broker();
        let Broker { id, tasks, claims, promise, .. } = &*broker;
        let network = Network(self.clone(), broker.clone());
        let search = OwnerSearch::new(network, *id, tasks.clone(), claims.clone(), promise.clone());
        let owner = Rc::new(search).search(context, Goal::TakeContext).await;
        if owner == Owner::ThisReplica {
            self.serve(&broker, context);
        }
        owner != Owner::Unknown || !self.is_running(&broker)
    }

    /// A send that names none, for which the agent makes this context.
    pub(super) async fn send_unnamed(&self, context: IdHash, longest_millis: u64) {
        let broker = self.any_broker();
        broker.promise.pause_and_wait().await;
        broker.promise.begin_unnamed_send();
        self.wait_up_to(longest_millis).await;
        broker.tasks.own(context);
        broker.promise.end_unnamed_send();
        self.serve(&broker, context);
    }

    fn serve(&self, broker: &Broker, context: IdHash) {
        if self.is_running(broker) {
            let mut served = self.served.borrow_mut();
            served.entry(broker.address).or_default().insert(context);
            let owners = served.values().filter(|all| all.contains(&context)).count();
            assert_eq!(owners, 1, "{context:?} is on two replicas");
        }
    }
}
