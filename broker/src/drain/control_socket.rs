//! The Unix socket on which `kynomesh drain` asks for a drain.
//!
//! It is no network route, because the agent shares loopback and a mesh delivers outside traffic
//! from there. The client sends the line `drain`; the broker answers in JSON when it is over.

use std::{
    env,
    fs::{self, DirBuilder, Permissions},
    io::{self, Write},
    net::SocketAddr,
    os::unix::{
        fs::{DirBuilderExt, FileTypeExt, MetadataExt, PermissionsExt},
        net,
    },
    path::{Path, PathBuf},
    time::Duration,
};

use futures::{StreamExt, stream::FuturesUnordered};
use kynomesh_os::net::ACCEPT_PAUSE;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{UnixListener, UnixStream},
    time::{sleep, timeout},
};

use super::phases::{Drain, Drained};

const DRAIN: &[u8] = b"drain\n";
const COMMAND_TIME: Duration = Duration::from_secs(1);

/// Why a drain could not be requested.
#[derive(Debug, thiserror::Error)]
pub enum ControlError {
    /// No socket was named, and none is in the default directory.
    #[error("no broker has a socket in {}; name one with --control-socket", .0.display())]
    NoBroker(PathBuf),
    /// No socket was named, and more than one is in the default directory.
    #[error("several brokers are running; choose one of {0:?} with --control-socket")]
    SeveralBrokers(Vec<PathBuf>),
    /// Nothing answers on the socket.
    #[error("no broker answers on {}: {}", .0.display(), .1)]
    Unreachable(PathBuf, io::Error),
    /// The broker went away without an answer.
    #[error("the broker on {} ended before its drain was over", .0.display())]
    Unanswered(PathBuf),
}

/// Starts a broker's drain, and blocks until it is over. A broker that has a hold retires first.
///
/// With no `socket`, it drains this user's only broker.
pub fn request_drain(socket: Option<PathBuf>) -> Result<Drained, ControlError> {
    let socket = socket.map_or_else(only_broker, Ok)?;
    let asked = net::UnixStream::connect(&socket)
        .and_then(|mut stream| stream.write_all(DRAIN).map(|()| stream));
    match asked {
        Ok(stream) => serde_json::from_reader(stream).or(Err(ControlError::Unanswered(socket))),
        Err(error) => Err(ControlError::Unreachable(socket, error)),
    }
}

fn only_broker() -> Result<PathBuf, ControlError> {
    let entries = fs::read_dir(default_directory()).into_iter().flatten().flatten();
    let mut live: Vec<_> = entries.map(|entry| entry.path()).filter(|path| is_live(path)).collect();
    match live.len() {
        0 => Err(ControlError::NoBroker(default_directory())),
        1 => Ok(live.remove(0)),
        _ => Err(ControlError::SeveralBrokers(live)),
    }
}

fn is_live(socket: &Path) -> bool {
    net::UnixStream::connect(socket).is_ok()
}

fn user() -> u32 {
    rustix::process::geteuid().as_raw()
}

fn default_directory() -> PathBuf {
    env::temp_dir().join(format!("kynomesh-{}", user()))
}

/// The broker's end. Its file goes when it is dropped.
pub(crate) struct ControlSocket {
    listener: UnixListener,
    pub(crate) path: PathBuf,
    /// Whether a broker that was killed had left its socket here.
    pub(crate) was_left_behind: bool,
}

impl ControlSocket {
    /// Binds a socket that is named for the broker's address, in a directory of this user's own.
    pub(crate) fn bind_default(listen: SocketAddr) -> io::Result<Self> {
        let directory = default_directory();
        DirBuilder::new().recursive(true).mode(0o700).create(&directory)?;
        if fs::symlink_metadata(&directory)?.uid() != user() {
            return Err(io::Error::other(format!(
                "{} belongs to another user",
                directory.display()
            )));
        }
        Self::bind(directory.join(format!("{listen}.sock")))
    }

    pub(crate) fn bind(path: PathBuf) -> io::Result<Self> {
        // A broker that was killed leaves its socket behind. Any other file stays.
        let was_left_behind = fs::symlink_metadata(&path)
            .is_ok_and(|file| file.file_type().is_socket())
            && !is_live(&path);
        if was_left_behind {
            fs::remove_file(&path)?;
        }
        let socket = Self { listener: UnixListener::bind(&path)?, path, was_left_behind };
        fs::set_permissions(&socket.path, Permissions::from_mode(0o600))?;
        Ok(socket)
    }

    /// Serves until `stop`, and then answers those who are waiting.
    pub(crate) async fn serve(&self, drain: &Drain, stop: impl Future) {
        tokio::pin!(stop);
        let mut clients = FuturesUnordered::new();
        loop {
            tokio::select! {
                accepted = self.listener.accept() => match accepted {
                    Ok((stream, _)) => clients.push(answer(stream, drain)),
                    Err(_) => sleep(ACCEPT_PAUSE).await,
                },
                Some(_) = clients.next() => {}
                _ = &mut stop => break,
            }
        }
        clients.count().await;
    }
}

impl Drop for ControlSocket {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

async fn answer(mut stream: UnixStream, drain: &Drain) -> io::Result<()> {
    let mut command = [0; DRAIN.len()];
    timeout(COMMAND_TIME, stream.read_exact(&mut command)).await??;
    if command == DRAIN {
        drain.retiring.cancel();
        stream.write_all(&serde_json::to_vec(drain.finished.wait().await)?).await?;
    }
    Ok(())
}
