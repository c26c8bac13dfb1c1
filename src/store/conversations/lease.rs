//! A lock across replicas that lapses by itself if its holder dies.

use std::{sync::LazyLock, time::Duration};

use redis::Script;
use tokio::time::{Instant, sleep};

use super::Handle;
use crate::{domain::Id, store::Redis};

const FIRST_POLL: Duration = Duration::from_millis(1);
const SLOWEST_POLL: Duration = Duration::from_millis(20);

static RELEASE: LazyLock<Script> = LazyLock::new(|| {
    Script::new("if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('DEL', KEYS[1]) end")
});

/// Released in the background when dropped.
pub(super) struct Lease {
    redis: Redis,
    key: String,
    token: u64,
    /// Published before the release, so that the next holder sees what this one did.
    pub covers: Option<Handle>,
}

impl Lease {
    /// None if Redis is unavailable, or another holder still has it at `deadline`.
    pub async fn take(
        redis: &Redis,
        key: String,
        deadline: Instant,
        term: Duration,
    ) -> Option<Self> {
        if !redis.is_up() {
            return None;
        }
        // Made first, so that a caller who leaves in the middle of the command still releases it.
        let lease = Self { redis: redis.clone(), key, token: Id::random().0, covers: None };
        let mut set = redis::cmd("SET");
        set.arg(&lease.key).arg(lease.token).arg("NX").arg("PX").arg(term.as_millis() as u64);
        let mut pause = FIRST_POLL;
        while redis.query::<Option<String>>(&set).await.ok()?.is_none() {
            if Instant::now() >= deadline {
                return None;
            }
            sleep(pause).await;
            pause = SLOWEST_POLL.min(pause * 2);
        }
        Some(lease)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let (redis, covers) = (self.redis.clone(), self.covers.take());
        let mut release = RELEASE.key(&self.key);
        release.arg(self.token);
        self.redis.spawn(async move {
            if let Some(handle) = covers {
                handle.publish().await;
            }
            // If this fails, the term runs out.
            let _ = redis.script::<()>(&release).await;
        });
    }
}
