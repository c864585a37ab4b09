//! Keeps the store within its limits, by dropping what is oldest.

use rusqlite::params;

use super::{Fault, Work, node};

const DAY_NANOS: i64 = 86_400_000_000_000;
const OVERFLOWED: &str = "A turn changed more than `checkpoints.max_total_size_mb` can hold, so only its later changes are covered.";

impl Work<'_> {
    /// Runs when a turn first changes something, by when no earlier undo can be redone.
    pub fn drop_old_steps(&self, session: &str) -> Result<(), Fault> {
        let settings = &self.store.settings;
        let mut dropped = self.tables.run("DELETE FROM steps WHERE session = ?1 AND is_undo", [session])?;
        dropped += self.tables.run(
            "DELETE FROM steps WHERE key IN
             (SELECT key FROM steps WHERE session = ?1 ORDER BY seq DESC LIMIT -1 OFFSET ?2)",
            params![session, settings.max_snapshots.get()],
        )?;
        if settings.auto_prune {
            dropped += self.drop_expired()?;
        }
        if dropped > 0 { self.sweep() } else { Ok(()) }
    }

    pub fn keep_within_total(&self, current: i64) -> Result<(), Fault> {
        if !self.is_over()? {
            return Ok(());
        }
        self.drop_oldest(Some(current))?;
        if self.is_over()? {
            self.tables.run("DELETE FROM changes WHERE step = ?1", [current])?;
            self.tables.add_gap(current, OVERFLOWED)?;
            self.sweep()?;
        }
        Ok(())
    }

    pub fn forget(&self, session: &str) -> Result<(), Fault> {
        self.tables.run("DELETE FROM steps WHERE session = ?1", [session])?;
        let roots = "DELETE FROM roots WHERE session = ?1 AND key NOT IN (SELECT root FROM calls)";
        self.tables.run(roots, [session])?;
        self.sweep()
    }

    /// Applies the limits on age and size now, and says how many steps went.
    pub fn prune(&self) -> Result<i64, Fault> {
        let steps =
            || self.tables.one::<i64>("SELECT count(*) FROM steps", []).map(Option::unwrap_or_default);
        let before = steps()?;
        self.drop_expired()?;
        self.drop_oldest(None)?;
        Ok(before - steps()?)
    }

    fn drop_expired(&self) -> rusqlite::Result<usize> {
        let age = i64::from(self.store.settings.retention_days.get()).saturating_mul(DAY_NANOS);
        self.drop_until(node::now().saturating_sub(age), None)
    }

    /// Until the rest fits, or only the step `current` is left.
    fn drop_oldest(&self, current: Option<i64>) -> Result<(), Fault> {
        self.sweep()?;
        let times = "SELECT used FROM steps UNION SELECT used FROM roots ORDER BY 1";
        let times: Vec<i64> = self.tables.all(times, [], |row| row.get(0))?;
        // In batches, since each sweep reads every row.
        for batch in times.chunks(times.len().div_ceil(16).max(1)) {
            if self.is_over()? && self.drop_until(batch[batch.len() - 1], current)? > 0 {
                self.sweep()?;
            }
        }
        Ok(())
    }

    fn is_over(&self) -> Result<bool, Fault> {
        let pragma = |name| self.tables.one::<i64>(name, []).map(Option::unwrap_or_default);
        let pages = pragma("PRAGMA page_count")? - pragma("PRAGMA freelist_count")?;
        Ok((pages * pragma("PRAGMA page_size")?).cast_unsigned() > self.store.settings.total_bytes())
    }

    /// Spares the step `current`, and the roots that were used since it began.
    fn drop_until(&self, time: i64, current: Option<i64>) -> rusqlite::Result<usize> {
        let values = params![time, current];
        let steps = self.tables.run("DELETE FROM steps WHERE used <= ?1 AND key IS NOT ?2", values)?;
        let roots = "DELETE FROM roots WHERE used <= ?1 AND key NOT IN (SELECT root FROM calls)
                     AND NOT EXISTS (SELECT 1 FROM steps WHERE steps.key = ?2 AND steps.used <= roots.used)";
        Ok(steps + self.tables.run(roots, values)?)
    }

    /// Removes the contents and pulses that nothing refers to.
    fn sweep(&self) -> Result<(), Fault> {
        self.tables.run(
            "DELETE FROM contents WHERE hash NOT IN (
                 SELECT substr(node, 4) FROM
                     (SELECT node FROM items UNION ALL SELECT before FROM changes UNION ALL SELECT after FROM changes)
                 WHERE substr(node, 1, 1) = CAST('f' AS BLOB))",
            [],
        )?;
        for entry in std::fs::read_dir(self.store.pulses())?.flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            if super::pulse::died_at(&self.store.pulses(), &name, 0).is_some()
                && self.tables.one::<i64>("SELECT 1 FROM calls WHERE name = ?1", [&name])?.is_none()
            {
                drop(std::fs::remove_file(entry.path()));
            }
        }
        Ok(())
    }
}
