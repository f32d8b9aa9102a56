//! The search's promises, shown in the simulated world.

use futures::future::join_all;
use kynomesh_proto::daemon::OwnerHints;
use tokio::task::LocalSet;

use super::{world::World, *};
use crate::siblings::Answers;

const CONVERSATIONS: usize = 300;
const CALLS: usize = 4 * CONVERSATIONS;

/// Returns how many of the calls have found their replica.
async fn simulate(seed: u64, has_faults: bool) -> usize {
    let run = async {
        let world = World::start(seed, 4, if has_faults { 100 } else { u64::MAX });
        // Three callers at once, and one a little later. Now and then the agent makes the context.
        let conversation = async |_| {
            let context = IdHash(world.below(u64::MAX));
            world.wait_up_to(120_000).await;
            if world.below(60) == 0 {
                world.send_unnamed(context, if world.below(2) == 0 { 60_000 } else { 5 }).await;
            }
            let send = async |delay| {
                world.wait_up_to(delay).await;
                world.send(context).await
            };
            join_all([1, 1, 1, 2000].map(send)).await
        };
        tokio::select! {
            biased;
            found = join_all((0..CONVERSATIONS).map(conversation)) => found.concat(),
            () = world.cause_faults(), if has_faults => unreachable!(),
        }
    };
    LocalSet::new().run_until(run).await.into_iter().filter(|found| *found).count()
}

#[tokio::test(start_paused = true)]
async fn no_context_gets_two_owners_through_delays_drops_and_restarts() {
    for seed in 0..8 {
        let found = simulate(seed, true).await;
        assert!(found >= CALLS * 99 / 100, "seed {seed}: only {found} were served");
    }
}

#[tokio::test(start_paused = true)]
async fn with_no_fault_every_call_finds_its_replica() {
    for seed in 0..2 {
        assert_eq!(simulate(seed, false).await, CALLS, "seed {seed}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_context_takes_no_question_among_fifty_but_to_one_whose_agent_makes_contexts() {
    let run = async {
        let world = World::start(1, 50, u64::MAX);
        let questions_for = async |contexts| {
            let before = world.questions.get();
            for _ in 0..contexts {
                assert!(world.send(IdHash(world.below(u64::MAX))).await);
            }
            world.questions.get() - before
        };
        sleep(Duration::from_secs(2)).await;
        assert_eq!(questions_for(1).await, 49);
        sleep(Duration::from_secs(3)).await;
        assert_eq!(questions_for(100).await, 0);
        world.send_unnamed(IdHash(1), 5).await;
        assert!(matches!(questions_for(100).await, 90..=100));
        sleep(Duration::from_secs(32)).await;
        assert_eq!(questions_for(100).await, 0);
    };
    LocalSet::new().run_until(run).await;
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

    async fn hints(&self, ids: Vec<u64>, _: Vec<u64>) -> Option<OwnerHints> {
        Some(OwnerHints { brokers: vec![self.guess; ids.len()], ..OwnerHints::default() })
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
        let search =
            Rc::new(OwnerSearch::new(network, 99, tasks.into(), Arc::default(), Arc::default()));
        let owner = LocalSet::new().run_until(search.search(IdHash(1), Goal::TakeContext)).await;
        assert_eq!((owner, search.network.asked.borrow().len()), (Owner::Sibling(7), questions));
    }
}
