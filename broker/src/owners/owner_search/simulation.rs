//! The real search on a simulated network, which delays and drops messages while brokers join,
//! restart and leave. The clock is paused, and the seed decides all else.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use futures::future::join_all;
use tokio::task::LocalSet;

use super::{super::early_askers::EarlyAskers, *};

const CONTEXTS: u64 = 150;
const LONGEST_PLAN_MILLIS: u64 = 300;
/// How long a new broker waits for a plan that lists its early askers, since one may have left.
const JOIN_TIME: Duration = Duration::from_millis(2 * LONGEST_PLAN_MILLIS);

/// One run of a broker. A restart makes a new one at the same address, for the same agent.
struct Broker {
    id: u64,
    tasks: Arc<TaskTable>,
    claims: Arc<Claims>,
    early_askers: EarlyAskers,
    started: Instant,
    /// Its siblings' addresses by their ids, as of the last plan that has reached it.
    siblings: RefCell<Option<(u64, BTreeMap<u64, usize>)>>,
}

struct World {
    random: RefCell<Rng>,
    /// By address. A broker that has left is absent.
    brokers: RefCell<Vec<Option<Rc<Broker>>>>,
    /// The contexts that each address's agent has served.
    served: RefCell<BTreeMap<usize, BTreeSet<IdHash>>>,
    plans: Cell<u64>,
    loses_one_in: u64,
}

struct Network(Rc<World>, Rc<Broker>);

impl SiblingNetwork for Network {
    fn members(&self) -> Option<Vec<u64>> {
        let members: Vec<_> = self.1.siblings.borrow().as_ref()?.1.keys().copied().collect();
        let has_joined = self.1.early_askers.have_been_listed(|id| members.contains(&id));
        (has_joined || self.1.started.elapsed() > JOIN_TIME).then_some(members)
    }

    /// The worst directory: it is slow, and it guesses.
    async fn likely_owners(&self, ids: &[IdHash]) -> Option<Vec<u64>> {
        self.0.wait_up_to(5).await;
        let guess = |_| if self.0.below(2) == 0 { self.0.any_broker().1.id } else { 0 };
        Some(ids.iter().map(guess).collect())
    }

    async fn ask(&self, sibling: u64, ids: &[IdHash]) -> Result<Answers, NoAnswer> {
        let Self(world, asker) = self;
        let address = asker.siblings.borrow().as_ref().and_then(|it| it.1.get(&sibling).copied());
        world.carry().await?;
        let other = address.and_then(|at| world.brokers.borrow()[at].clone());
        let knows_asker = |it: &Rc<Broker>| {
            it.siblings.borrow().as_ref().is_none_or(|(_, all)| all.contains_key(&asker.id))
        };
        let other = other.filter(knows_asker).ok_or(NoAnswer::NotYet)?;
        if other.siblings.borrow().is_none() {
            other.early_askers.add(asker.id);
        }
        let each = ids.iter().map(|id| answer(*id, &other.tasks, &other.claims)).collect();
        world.carry().await?;
        Ok(Answers { may_have_unseen_tasks: false, each })
    }
}

impl World {
    fn below(&self, limit: u64) -> u64 {
        self.random.borrow_mut().u64(..limit)
    }

    async fn wait_up_to(&self, millis: u64) {
        sleep(Duration::from_millis(self.below(millis))).await;
    }

    /// One message's way. Most are quick, and some are very slow.
    async fn carry(&self) -> Result<(), NoAnswer> {
        self.wait_up_to(if self.below(20) == 0 { 200 } else { 5 }).await;
        if self.below(self.loses_one_in) == 0 { Err(NoAnswer::NotYet) } else { Ok(()) }
    }

    fn any_broker(&self) -> (usize, Rc<Broker>) {
        let brokers = self.brokers.borrow();
        let all = brokers.iter().enumerate().filter_map(|(at, it)| Some((at, it.clone()?)));
        self.random.borrow_mut().choice(all.collect::<Vec<_>>()).unwrap()
    }

    /// A broker that restarts finds again what its agent has.
    fn start(self: &Rc<Self>, address: usize) {
        let tasks = Arc::new(TaskTable::new(Duration::from_secs(900)));
        self.served.borrow_mut().entry(address).or_default().iter().for_each(|id| tasks.own(*id));
        let broker = Broker {
            id: self.below(u64::MAX),
            tasks,
            claims: Arc::default(),
            early_askers: EarlyAskers::default(),
            started: Instant::now(),
            siblings: None.into(),
        };
        let mut brokers = self.brokers.borrow_mut();
        let length = brokers.len().max(address + 1);
        brokers.resize(length, None);
        brokers[address] = Some(broker.into());
        drop(brokers);
        self.send_plans();
    }

    /// Its conversations end with it, so their contexts may be taken anew.
    fn stop(self: &Rc<Self>, address: usize) {
        self.brokers.borrow_mut()[address] = None;
        self.served.borrow_mut().remove(&address);
        self.send_plans();
    }

    /// Each broker gets its plan at a time of its own, and never an older one after a newer.
    fn send_plans(self: &Rc<Self>) {
        let (number, brokers) = (self.plans.replace(self.plans.get() + 1), self.brokers.borrow());
        let all = brokers.iter().enumerate().filter_map(|(at, it)| Some((it.as_ref()?.id, at)));
        let all: BTreeMap<_, _> = all.collect();
        for broker in brokers.iter().flatten().cloned() {
            let (world, mut others) = (self.clone(), all.clone());
            others.remove(&broker.id);
            task::spawn_local(async move {
                world.wait_up_to(LONGEST_PLAN_MILLIS).await;
                let mut siblings = broker.siblings.borrow_mut();
                if siblings.as_ref().is_none_or(|(last, _)| *last < number) {
                    *siblings = Some((number, others));
                }
            });
        }
    }

    async fn churn(self: &Rc<Self>) {
        loop {
            self.wait_up_to(1000).await;
            let count = self.brokers.borrow().iter().flatten().count();
            let (some, new) = (self.any_broker().0, self.brokers.borrow().len());
            match self.below(3) {
                0 if count < 8 => self.start(new),
                1 if count > 2 => self.stop(some),
                _ => self.start(some),
            }
        }
    }

    /// A first send with the caller's own context id. Returns whether it has found its replica.
    async fn send(self: &Rc<Self>, context: IdHash) -> bool {
        let (address, broker) = self.any_broker();
        let (tasks, claims) = (broker.tasks.clone(), broker.claims.clone());
        let network = Network(self.clone(), broker.clone());
        let owner = Rc::new(OwnerSearch::new(network, broker.id, tasks, claims));
        let owner = owner.find_or_take(context).await;
        let is_running =
            self.brokers.borrow()[address].as_ref().is_some_and(|it| it.id == broker.id);
        if owner == Owner::ThisReplica && is_running {
            let mut served = self.served.borrow_mut();
            served.entry(address).or_default().insert(context);
            let owners: Vec<_> = served.iter().filter(|(_, all)| all.contains(&context)).collect();
            assert_eq!(owners.len(), 1, "{context:?} is on two replicas");
        }
        owner != Owner::Unknown
    }
}

/// Returns how many of the calls have found their replica.
async fn simulate(seed: u64, loses_one_in: u64, has_churn: bool) -> usize {
    let world = Rc::new(World {
        random: Rng::with_seed(seed).into(),
        brokers: RefCell::default(),
        served: RefCell::default(),
        plans: 0.into(),
        loses_one_in,
    });
    // Three callers at once, and one a little later.
    let conversation = async |context| {
        world.wait_up_to(5000).await;
        let send = async |delay| {
            world.wait_up_to(delay).await;
            world.send(IdHash(context)).await
        };
        join_all([1, 1, 1, 400].map(send)).await
    };
    let run = async {
        (0..3).for_each(|address| world.start(address));
        tokio::select! {
            biased;
            found = join_all((0..CONTEXTS).map(conversation)) => found.concat(),
            () = world.churn(), if has_churn => unreachable!(),
        }
    };
    LocalSet::new().run_until(run).await.into_iter().filter(|found| *found).count()
}

#[tokio::test(start_paused = true)]
async fn no_context_gets_two_owners_through_delays_drops_and_restarts() {
    for seed in 0..20 {
        let found = simulate(seed, 20, true).await;
        assert!(found >= 4 * CONTEXTS as usize * 8 / 10, "seed {seed}: only {found} were served");
    }
}

#[tokio::test(start_paused = true)]
async fn with_no_fault_every_call_finds_its_replica() {
    for seed in 0..20 {
        assert_eq!(simulate(seed, u64::MAX, false).await, 4 * CONTEXTS as usize, "seed {seed}");
    }
}

/// Fifty siblings, of which number 7 owns every id. It records who is asked.
struct Fifty {
    guess: u64,
    asked: RefCell<Vec<u64>>,
}

impl SiblingNetwork for Fifty {
    fn members(&self) -> Option<Vec<u64>> {
        Some((1..=50).collect())
    }

    async fn likely_owners(&self, ids: &[IdHash]) -> Option<Vec<u64>> {
        Some(vec![self.guess; ids.len()])
    }

    async fn ask(&self, sibling: u64, ids: &[IdHash]) -> Result<Answers, NoAnswer> {
        self.asked.borrow_mut().push(sibling);
        let answer = if sibling == 7 { Answer::Owns } else { Answer::No };
        Ok(Answers { may_have_unseen_tasks: false, each: vec![answer; ids.len()] })
    }
}

#[tokio::test(start_paused = true)]
async fn a_right_guess_takes_one_question_and_a_wrong_one_still_finds_the_owner() {
    for (guess, questions) in [(7, 1), (8, 51), (0, 50)] {
        let (network, tasks) =
            (Fifty { guess, asked: RefCell::default() }, TaskTable::new(LOOKUP_TIME));
        let search = Rc::new(OwnerSearch::new(network, 99, tasks.into(), Arc::default()));
        let owner = LocalSet::new().run_until(search.find_or_take(IdHash(1))).await;
        assert_eq!((owner, search.network.asked.borrow().len()), (Owner::Sibling(7), questions));
    }
}
