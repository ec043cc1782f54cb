//! Deciding from repeated measurements when a run must end, and when to measure again.
//!
//! Every run has a watchdog, which keeps it from exhausting the machine. It also keeps the limits
//! that the system cannot. The nearer a run is to either, the more often it is measured.

use std::collections::BTreeMap;
use std::time::Duration;

use hedgerow_policy::Resource::{self, Disk, Memory, Processes};

use super::{Amounts, Breach};

const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// These keep measuring to a small share of one processor.
const PAUSE_PER_PROCESS: Duration = Duration::from_micros(200);
const PAUSE_PER_GIB_WEIGHED: Duration = Duration::from_millis(50);
/// Any run may take this much of a disk, since on a full one the command may be the cure.
const TRIFLE: u64 = 16 << 20;

/// What a run's processes hold now.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reading {
    /// How many there are.
    pub processes: u64,
    /// Their memory, quickly measured: what they share may count several times.
    pub memory: u64,
    /// How many bytes they and those before them have written, where the system tells.
    pub written: Option<u64>,
}

/// A supply that the run shares with other programs.
#[derive(Clone, Copy, Debug)]
pub struct Pool {
    /// Its size.
    pub total: u64,
    /// What is left of it.
    pub free: u64,
}

impl Pool {
    /// Stands for one that cannot be measured, and so never runs short.
    pub const UNKNOWN: Self = Self { total: u64::MAX, free: u64::MAX / 2 };
}

/// One system's way of measuring a run.
pub trait Gauge {
    /// Whether a reading has the writes of processes that came and went since the last. If not,
    /// all that the disks lose counts against a limit on disk.
    const SEES_EVERY_WRITE: bool = true;

    /// Measures the run's processes.
    fn read(&mut self) -> Reading;

    /// Their memory with what they share counted once, if the last reading may have overstated it.
    fn weigh(&mut self) -> Option<u64> {
        None
    }

    /// The machine's supplies of `resource`. For disks, those that the run can write to, always
    /// in the same order.
    fn pools(&mut self, resource: Resource) -> Vec<Pool>;
}

/// Watches one run. Its owner calls [`look`](Self::look), waits as told, and ends the run.
pub struct Watchdog<G> {
    gauge: G,
    limits: Amounts,
    last: Reading,
    /// The quick measure of memory when it was last weighed.
    weighed_at: u64,
    peak_memory: u64,
    disks: Vec<Growth>,
    pause: Duration,
}

/// How far a disk has filled since the run began, whoever filled it.
struct Growth {
    free: u64,
    grown: u64,
}

impl<G: Gauge> Watchdog<G> {
    /// How long a run with no limit goes unwatched, so that a short one pays nothing.
    pub const GRACE: Duration = Duration::from_millis(200);

    /// Notes how full the disks are. With a limit on disk, call it before the command starts.
    pub fn new(limits: Amounts, mut gauge: G) -> Self {
        let disks = gauge.pools(Disk).into_iter().map(|it| Growth { free: it.free, grown: 0 });
        Self {
            disks: disks.collect(),
            gauge,
            limits,
            last: Reading::default(),
            weighed_at: 0,
            peak_memory: 0,
            pause: SHORTEST_PAUSE,
        }
    }

    /// How long to wait before the first look.
    pub fn first_pause(&self) -> Duration {
        if self.limits.is_empty() { Self::GRACE } else { SHORTEST_PAUSE }
    }

    /// The most memory that the run was seen to hold.
    pub fn peak_memory(&self) -> u64 {
        self.peak_memory
    }

    /// Measures the run, and says how long to wait until the next look, or why the run must end.
    pub fn look(&mut self) -> Result<Duration, Breach> {
        let now = self.gauge.read();
        self.pause = LONGEST_PAUSE;
        self.look_at_processes(now)?;
        self.look_at_disks(now)?;
        let rest = self.look_at_memory(now)?
            + PAUSE_PER_PROCESS.saturating_mul(now.processes.try_into().unwrap_or(u32::MAX));
        self.last = Reading { written: now.written.max(self.last.written), ..now };
        Ok(self.pause.max(SHORTEST_PAUSE + rest).min(LONGEST_PAUSE))
    }

    fn look_at_processes(&mut self, now: Reading) -> Result<(), Breach> {
        self.keep_limit(Processes, now.processes)?;
        for pool in self.gauge.pools(Processes) {
            if self.is_short(Processes, pool) && is_large_share(now.processes, pool) {
                return Err(Breach::Machine(Processes));
            }
        }
        Ok(())
    }

    /// Returns how long to rest after it.
    fn look_at_memory(&mut self, now: Reading) -> Result<Duration, Breach> {
        let mut short = self.gauge.pools(Memory);
        short.retain(|pool| self.is_short(Memory, *pool) && now.memory > self.last.memory);
        let exhausts = |held| short.iter().any(|pool| is_large_share(held, *pool));
        let is_suspect =
            exhausts(now.memory) || self.limits.get(&Memory).is_some_and(|most| now.memory > *most);
        if !is_suspect && now.memory <= self.weighed_at + self.weighed_at / 8 {
            return self.keep_limit(Memory, now.memory).map(|()| Duration::ZERO);
        }
        let held = self.gauge.weigh().unwrap_or(now.memory);
        (self.weighed_at, self.peak_memory) = (now.memory, self.peak_memory.max(held));
        self.keep_limit(Memory, held)?;
        if exhausts(held) {
            return Err(Breach::Machine(Memory));
        }
        let gibibytes = if is_suspect { (now.memory >> 30) as u32 } else { 0 };
        Ok(PAUSE_PER_GIB_WEIGHED.saturating_mul(gibibytes))
    }

    /// The run is held to have taken what the disks have lost, but no more than it has written.
    /// So neither another program's files nor its own rewriting count against it.
    fn look_at_disks(&mut self, now: Reading) -> Result<(), Breach> {
        let written = now.written.max(self.last.written).unwrap_or(u64::MAX);
        // Several mounts or subvolumes can show one disk, and then have one size.
        let mut growth_by_size = BTreeMap::new();
        for (index, pool) in self.gauge.pools(Disk).into_iter().enumerate() {
            let is_short = self.is_short(Disk, pool);
            let Some(disk) = self.disks.get_mut(index) else { break };
            let is_filling = pool.free < disk.free && now.written != self.last.written;
            disk.grown = disk.grown.saturating_add(disk.free).saturating_sub(pool.free);
            disk.free = pool.free;
            let trifle = TRIFLE.min(reserve(Disk, pool));
            if is_short && is_filling && disk.grown.min(written) > pool.free.max(trifle) {
                return Err(Breach::Machine(Disk));
            }
            let most = growth_by_size.entry(pool.total).or_insert(0);
            *most = disk.grown.max(*most);
        }
        let grown = growth_by_size.into_values().fold(0, u64::saturating_add);
        self.keep_limit(Disk, if G::SEES_EVERY_WRITE { grown.min(written) } else { grown })
    }

    fn keep_limit(&mut self, resource: Resource, used: u64) -> Result<(), Breach> {
        let Some(&limit) = self.limits.get(&resource) else { return Ok(()) };
        self.look_before(resource, limit.checked_sub(used).ok_or(Breach::Limit(resource, limit))?);
        Ok(())
    }

    /// Whether `pool` is down to its reserve.
    fn is_short(&mut self, resource: Resource, pool: Pool) -> bool {
        let reserve = reserve(resource, pool);
        // A pool that was short already may stay so for hours, so what counts then is the rest.
        self.look_before(resource, pool.free.checked_sub(reserve).unwrap_or(pool.free));
        pool.free <= reserve
    }

    /// Has the next look come before a fast command could use up `room`.
    fn look_before(&mut self, resource: Resource, room: u64) {
        let each_millisecond = if resource == Processes { 10 } else { 4 << 20 };
        self.pause = self.pause.min(Duration::from_millis(room / each_millisecond));
    }
}

/// What is kept of `pool` for the user's other programs.
fn reserve(resource: Resource, pool: Pool) -> u64 {
    (pool.total / 32).min(if resource == Disk { 512 << 20 } else { 1 << 30 })
}

/// Whether ending the run would help.
fn is_large_share(held: u64, pool: Pool) -> bool {
    held > pool.total / 10
}

#[cfg(test)]
mod tests {
    use super::*;

    const GIB: u64 = 1 << 30;

    /// A machine with 16 GiB of memory, 32,000 processes and a disk of 100 GiB.
    struct Scripted {
        reading: Reading,
        weight: Option<u64>,
        free: Amounts,
    }

    impl Gauge for Scripted {
        fn read(&mut self) -> Reading {
            self.reading
        }

        fn weigh(&mut self) -> Option<u64> {
            self.weight
        }

        fn pools(&mut self, resource: Resource) -> Vec<Pool> {
            let totals =
                Amounts::from([(Memory, 16 * GIB), (Processes, 32_000), (Disk, 100 * GIB)]);
            vec![Pool { total: totals[&resource], free: self.free[&resource] }]
        }
    }

    fn watchdog<const N: usize>(limits: [(Resource, u64); N]) -> Watchdog<Scripted> {
        let free = [(Memory, 12 * GIB), (Processes, 31_000), (Disk, 20 * GIB)].into();
        let reading = Reading { processes: 1, memory: 0, written: Some(0) };
        Watchdog::new(limits.into(), Scripted { reading, weight: None, free })
    }

    /// Looks once the run has used `used` of `resource`, and the machine has `free` left.
    fn look(
        dog: &mut Watchdog<Scripted>,
        resource: Resource,
        used: u64,
        free: u64,
    ) -> Option<Breach> {
        match resource {
            Memory => dog.gauge.reading.memory = used,
            Disk => dog.gauge.reading.written = Some(used),
            _ => dog.gauge.reading.processes = used,
        }
        dog.gauge.free.insert(resource, free);
        dog.look().err()
    }

    #[test]
    fn only_the_run_that_exhausts_the_machine_is_ended() {
        for (resource, large, small, left) in [
            (Memory, 11 * GIB, GIB, GIB / 4),
            (Processes, 30_000, 500, 900),
            (Disk, 20 * GIB, 9, GIB / 4),
        ] {
            assert_eq!(look(&mut watchdog([]), resource, large, left * 4), None);
            assert_eq!(look(&mut watchdog([]), resource, small, left), None);
            assert_eq!(
                look(&mut watchdog([]), resource, large, left),
                Some(Breach::Machine(resource))
            );
        }
    }

    #[test]
    fn a_run_that_has_stopped_growing_is_not_blamed() {
        for resource in [Memory, Disk] {
            let mut dog = watchdog([]);
            assert_eq!(look(&mut dog, resource, 8 * GIB, 4 * GIB), None);
            assert_eq!(look(&mut dog, resource, 8 * GIB, 1), None);
        }
    }

    #[test]
    fn a_small_write_to_a_disk_that_was_full_is_not_blamed() {
        for (written, verdict) in [(4096, None), (GIB / 4, Some(Breach::Machine(Disk)))] {
            let mut dog = watchdog([]);
            dog.disks[0].free = written;
            assert_eq!(look(&mut dog, Disk, written, 0), verdict);
        }
    }

    #[test]
    fn shared_memory_counts_once() {
        let mut dog = watchdog([(Memory, GIB)]);
        dog.gauge.weight = Some(GIB);
        assert_eq!((look(&mut dog, Memory, 8 * GIB, 8 * GIB), dog.peak_memory()), (None, GIB));
        dog.gauge.weight = Some(GIB + 1);
        assert_eq!(look(&mut dog, Memory, 8 * GIB, 8 * GIB), Some(Breach::Limit(Memory, GIB)));
    }

    #[test]
    fn disk_is_what_was_both_written_and_taken() {
        let limited = || watchdog([(Disk, GIB)]);
        assert_eq!(look(&mut limited(), Disk, 50 * GIB, 20 * GIB), None, "it rewrote a file");
        assert_eq!(look(&mut limited(), Disk, 9, 5 * GIB), None, "another program wrote");
        let mut dog = limited();
        assert_eq!(look(&mut dog, Disk, 0, 60 * GIB), None, "another program freed space");
        assert_eq!(look(&mut dog, Disk, 2 * GIB, 58 * GIB), Some(Breach::Limit(Disk, GIB)));
    }

    #[test]
    fn looks_come_sooner_near_a_limit() {
        assert_eq!(watchdog([]).look(), Ok(LONGEST_PAUSE));
        assert!(watchdog([(Memory, 100 << 20)]).look().unwrap() < LONGEST_PAUSE / 20);
    }
}
