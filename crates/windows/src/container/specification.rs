//! What `CreateProcessSecurityEnvironment` is given: version 1.1 of the FlatBuffer `PSEC`.

use std::net::IpAddr;
use std::ops::RangeInclusive;

use flatbuffers::{FlatBufferBuilder, TableFinishedWIPOffset, UnionWIPOffset, WIPOffset};

/// The major and the minor version.
pub(super) const VERSION: [u16; 2] = [1, 1];
const IDENTIFIER: &str = "PSEC";
/// The peer that stands for every process on the host's loopback.
pub(super) const LOOPBACK_PEER: &str = "MXC-Loopback";

/// The job limits on the clipboard, system and display settings, switching desktops, signing out,
/// input methods and injected input. PowerShell does not start under the other two, on handles
/// and atoms.
pub(super) const UI_LIMITS: u64 = 0x3DE;

/// All that may be asked for. `permissiveLearningMode`, which stops enforcement, is not among them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Capability {
    ReadRegistry,
    LogRefusals,
    Loopback,
    PrivateNetwork,
    Internet,
}

impl Capability {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::ReadRegistry => "registryRead",
            Self::LogRefusals => "learningModeLogging",
            Self::Loopback => "networkLoopback",
            Self::PrivateNetwork => "privateNetworkClientServer",
            Self::Internet => "internetClient",
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Specification {
    pub(super) capabilities: Vec<Capability>,
    pub(super) paths: Paths,
    pub(super) route: Route,
}

/// Each path stands for all below it. The deepest one decides, and none is in two lists.
#[derive(Clone, Debug, Default)]
pub(super) struct Paths {
    pub(super) read_write: Vec<String>,
    pub(super) read_only: Vec<String>,
    pub(super) deny: Vec<String>,
    /// Names and sizes, but no content.
    pub(super) enumerate: Vec<String>,
}

/// Where connections may go. Windows takes a proxy or rules, but never both.
#[derive(Clone, Debug)]
pub(super) enum Route {
    Nowhere,
    Anywhere,
    /// Only to the proxy at this URL.
    Proxy(String),
    /// To these networks, each an address and the length of its prefix. No ports means every port.
    Only {
        subnets: Vec<(IpAddr, u8)>,
        ports: Vec<RangeInclusive<u16>>,
    },
}

impl Specification {
    pub(super) fn encode(&self) -> Vec<u8> {
        let mut writer = Writer(FlatBufferBuilder::new());
        let names = Vec::from_iter(self.capabilities.iter().map(|capability| capability.name()));
        let Paths { read_write, read_only, deny, enumerate } = &self.paths;
        let [major, minor] = VERSION.map(u32::from);
        let fields = [
            // A structure of two 16-bit numbers has the same bytes.
            Field::U32(major | minor << 16),
            writer.text(&names.join(",")),
            // Win32k stays on, or nothing that imports user32 starts.
            Field::Absent,
            Field::U64(UI_LIMITS),
            writer.texts(read_write),
            writer.texts(read_only),
            writer.texts(deny),
            self.network(&mut writer).into(),
            writer.texts(enumerate),
        ];
        let root = writer.table(&fields);
        writer.0.finish(root, Some(IDENTIFIER));
        writer.0.finished_data().to_vec()
    }

    /// Like Microsoft's own, it has no ingress table: the capabilities say what may come in.
    fn network(&self, writer: &mut Writer) -> Table {
        const ALLOW: Field = Field::U8(1);
        const DENY: Field = Field::Absent;
        let (proxy, egress) = match &self.route {
            Route::Nowhere => (Field::Absent, writer.table(&[DENY]).into()),
            Route::Anywhere => (Field::Absent, writer.table(&[ALLOW]).into()),
            Route::Proxy(url) => {
                let url = writer.text(url);
                (writer.table(&[url]).into(), Field::Absent)
            }
            Route::Only { subnets, ports } => {
                let rule = endpoint_rule(writer, subnets, ports);
                let allowed = writer.tables(&[rule]);
                (Field::Absent, writer.table(&[DENY, allowed]).into())
            }
        };
        let has_loopback = self.capabilities.contains(&Capability::Loopback);
        let peer = if has_loopback { writer.text(LOOPBACK_PEER) } else { Field::Absent };
        writer.table(&[proxy, egress, peer])
    }
}

fn endpoint_rule(
    writer: &mut Writer,
    subnets: &[(IpAddr, u8)],
    ports: &[RangeInclusive<u16>],
) -> Table {
    const ANY_PROTOCOL: Field = Field::Absent;
    let destinations = Vec::from_iter(subnets.iter().map(|(address, prefix)| {
        let address = writer.text(&address.to_string());
        let subnet = writer.table(&[address, Field::U8(*prefix)]);
        writer.table(&[subnet.into()])
    }));
    let ports = Vec::from_iter(ports.iter().map(|range| {
        let (&first, &last) = (range.start(), range.end());
        let last = if first == last { Field::Absent } else { Field::U16(last) };
        writer.table(&[ANY_PROTOCOL, Field::U16(first), last])
    }));
    let fields = [writer.tables(&destinations), writer.tables(&ports)];
    writer.table(&fields)
}

type Table = WIPOffset<TableFinishedWIPOffset>;

/// One slot of a table. An absent number reads as zero.
#[derive(Clone, Copy)]
enum Field {
    Absent,
    U8(u8),
    U16(u16),
    U32(u32),
    U64(u64),
    Offset(WIPOffset<UnionWIPOffset>),
}

impl<T> From<WIPOffset<T>> for Field {
    fn from(offset: WIPOffset<T>) -> Self {
        Self::Offset(WIPOffset::new(offset.value()))
    }
}

struct Writer(FlatBufferBuilder<'static>);

impl Writer {
    fn text(&mut self, text: &str) -> Field {
        self.0.create_string(text).into()
    }

    fn texts(&mut self, texts: &[String]) -> Field {
        let texts = Vec::from_iter(texts.iter().map(|text| self.0.create_string(text)));
        if texts.is_empty() { Field::Absent } else { self.0.create_vector(&texts).into() }
    }

    fn tables(&mut self, tables: &[Table]) -> Field {
        if tables.is_empty() { Field::Absent } else { self.0.create_vector(tables).into() }
    }

    /// `fields` are in the schema's order.
    fn table(&mut self, fields: &[Field]) -> Table {
        let start = self.0.start_table();
        for (index, field) in (0..).zip(fields) {
            let slot = flatbuffers::field_index_to_field_offset(index);
            match *field {
                Field::Absent => {}
                Field::U8(number) => self.0.push_slot_always(slot, number),
                Field::U16(number) => self.0.push_slot_always(slot, number),
                Field::U32(number) => self.0.push_slot_always(slot, number),
                Field::U64(number) => self.0.push_slot_always(slot, number),
                Field::Offset(offset) => self.0.push_slot_always(slot, offset),
            }
        }
        self.0.end_table(start)
    }
}
