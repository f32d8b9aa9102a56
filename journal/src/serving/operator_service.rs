//! The gRPC service for the set's operator.

use kynomesh_proto::journal::{
    Erased, Erasure, TaskAndRelatives, TaskName, TaskSearch, TaskSummaries, TaskSummary,
    erasure::Of, operator_server::Operator,
};
use tonic::{Request, Response, Status};

use super::workers::Workers;
use crate::{
    error,
    operations::{
        erase, inspect,
        search::{Position, search},
    },
    store::{
        cancels::{self, Cancel},
        tasks::Stored,
        transaction::Transaction,
    },
};

type Reply<T> = Result<Response<T>, Status>;

/// `server.rs` lets nobody else reach it.
pub(crate) struct OperatorService(pub(crate) Workers);

#[tonic::async_trait]
impl Operator for OperatorService {
    async fn search_tasks(&self, request: Request<TaskSearch>) -> Reply<TaskSummaries> {
        let query = request.into_inner();
        let after = Position::of_token(&query.page_token).ok_or_else(|| {
            Status::invalid_argument("the page token is not from an earlier page")
        })?;
        let page = self.0.readers.run(move |it| it.read(|tx| search(tx, &query, after)));
        Ok(Response::new(page.await?))
    }

    async fn read_task(&self, request: Request<TaskName>) -> Reply<TaskAndRelatives> {
        let name = request.into_inner();
        let found = self
            .0
            .readers
            .run(move |it| it.read(|tx| with_named(tx, &name, inspect::with_relatives)));
        found.await?.map(Response::new)
    }

    async fn cancel_task(&self, request: Request<TaskName>) -> Reply<TaskSummary> {
        let name = request.into_inner();
        let order = |tx: &mut Transaction, task: Stored| {
            if !task.details.progress.has_ended() {
                cancels::add(tx, &[Cancel::Order(task.row.serial)])?;
            }
            Ok(inspect::summary(&task, tx.now))
        };
        self.0
            .writer
            .run(move |it| it.write(|tx| with_named(tx, &name, order)))
            .await?
            .map(Response::new)
    }

    async fn erase_tasks(&self, request: Request<Erasure>) -> Reply<Erased> {
        let erasure = request.into_inner();
        let erase = move |tx: &mut Transaction| match &erasure.of {
            Some(Of::Task(name)) => with_named(tx, name, erase::erase_task),
            Some(Of::Caller(caller)) if !caller.is_empty() => {
                erase::erase_caller(tx, caller).map(Ok)
            }
            _ => Ok(Err(Status::invalid_argument("name a task or a caller"))),
        };
        self.0.writer.run(move |it| it.write(erase)).await?.map(Response::new)
    }
}

/// Does `work` with the one task that has this name. The inner error says why there is not one.
fn with_named<T>(
    tx: &mut Transaction,
    name: &TaskName,
    work: impl FnOnce(&mut Transaction, Stored) -> error::Result<T>,
) -> error::Result<Result<T, Status>> {
    Ok(match <[Stored; 1]>::try_from(inspect::named(tx, name)?) {
        Ok([task]) => Ok(work(tx, task)?),
        Err(none) if none.is_empty() => Err(Status::not_found("the journal has no such task")),
        Err(several) => {
            let mut agents: Vec<_> = several.iter().map(|it| &*it.row.agent).collect();
            agents.sort_unstable();
            let agents = agents.join(", ");
            Err(Status::invalid_argument(format!(
                "the agents {agents} each have such a task; name one"
            )))
        }
    })
}
