//! The token that proves a request to be from the user who has started `up` or `kynomesh dashboard`.
//!
//! Loopback proves nothing, since other users of the machine reach it, and so does a web page whose
//! name is rebound to it. The token is in the link that they print, and in `up`'s private run directory.

use std::{fmt, fs, io, io::Write, os::unix::fs::OpenOptionsExt, path::Path};

use aws_lc_rs::{constant_time::verify_slices_are_equal, rand};
use kynomesh_trust::Identity;

const FILE: &str = "operator-token";
const RANDOM_BYTES: usize = 16;

/// A secret that is new for each `up`, and outlasts a restart of its daemon.
#[derive(Clone)]
pub struct OperatorToken(String);

/// Where the run directory has the operator's certificate.
pub fn operator_identity(run: &Path) -> Identity {
    Identity(run.join("operator-identity"))
}

impl OperatorToken {
    /// Makes one.
    pub fn random() -> io::Result<Self> {
        let mut bytes = [0; RANDOM_BYTES];
        rand::fill(&mut bytes).map_err(|_| io::Error::other("the system gives no random bytes"))?;
        Ok(Self(hex::encode(bytes)))
    }

    /// Makes one, and writes it to the run directory.
    pub fn create(run: &Path) -> io::Result<Self> {
        let Self(token) = Self::random()?;
        let mut options = fs::File::options();
        let mut file = options.write(true).create_new(true).mode(0o600).open(run.join(FILE))?;
        file.write_all(token.as_bytes())?;
        Ok(Self(token))
    }

    /// The run directory's token, if it has a whole one.
    pub fn read(run: &Path) -> Option<Self> {
        fs::read_to_string(run.join(FILE)).ok().filter(|it| it.len() == 2 * RANDOM_BYTES).map(Self)
    }

    /// The dashboard's link. A browser sends a fragment to no server, and puts it in no `Referer`.
    pub fn link(&self, daemon_url: &str) -> String {
        format!("{daemon_url}/#token={}", self.0)
    }

    /// The same for its page of tasks.
    pub fn tasks_link(&self, daemon_url: &str) -> String {
        format!("{daemon_url}/tasks.html#token={}", self.0)
    }

    pub(crate) fn matches(&self, given: &[u8]) -> bool {
        verify_slices_are_equal(self.0.as_bytes(), given).is_ok()
    }
}

impl fmt::Debug for OperatorToken {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("OperatorToken")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_or_cut_file_gives_no_token() {
        let run = tempfile::tempdir().unwrap();
        assert!(OperatorToken::read(run.path()).is_none());
        let made = OperatorToken::create(run.path()).unwrap();
        assert!(OperatorToken::read(run.path()).unwrap().matches(made.0.as_bytes()));
        fs::write(run.path().join(FILE), "").unwrap();
        assert!(OperatorToken::read(run.path()).is_none());
    }
}
