//! Our PJRT declarations agree with XLA's headers: a C compiler checks every offset, size and slot.

use std::fmt::Write;
use std::process::Command;

use vkpjrt::pjrt::abi::Layout;
use vkpjrt::pjrt::table::*;

const PRELUDE: &str = r#"
#include "xla/pjrt/c/pjrt_c_api_layouts_extension.h"
#include "xla/pjrt/c/pjrt_c_api_shardings_extension.h"
#include "xla/pjrt/c/pjrt_c_api_raw_buffer_extension.h"
#include "xla/pjrt/c/pjrt_c_api_stream_extension.h"
#include "xla/pjrt/c/pjrt_c_api_profiler_extension.h"
#define SAME(theirs, ours) _Static_assert((theirs) == (ours), #theirs " is not " #ours);
SAME(PJRT_API_MINOR, 114)
SAME(PJRT_Extension_Type_Layouts, 4)
SAME(PJRT_Extension_Type_Shardings, 19)
SAME(PJRT_Extension_Type_RawBuffer, 8)
SAME(PJRT_Extension_Type_Stream, 3)
SAME(PJRT_Extension_Type_Profiler, 1)
enum { PJRT_Chunk_STRUCT_SIZE = sizeof(PJRT_Chunk) };
"#;

#[test]
fn declarations_match_the_upstream_headers() {
    let Some(headers) = std::env::var_os("VKPJRT_TEST_PJRT_HEADERS") else {
        #[expect(clippy::print_stderr, reason = "a skipped test says so")]
        return eprintln!("skipped: VKPJRT_TEST_PJRT_HEADERS does not name the folder that holds xla/");
    };
    let mut source = format!("{PRELUDE}SAME(PJRT_Api_STRUCT_SIZE, {})\n", size_of::<Api>());
    check_table(&mut source, "Api", &API_SLOTS);
    check_table(&mut source, "Layouts_Extension", &LAYOUTS_SLOTS);
    check_table(&mut source, "Shardings_Extension", &SHARDINGS_SLOTS);
    check_table(&mut source, "RawBuffer_Extension", &RAW_BUFFER_SLOTS);
    for layout in &OTHER_STRUCTS {
        check_struct(&mut source, &format!("PJRT_{}", layout.name), layout);
    }
    // These two tables name their members otherwise.
    for (prefix, slots) in [("PJRT", &STREAM_SLOTS[..]), ("PLUGIN", &PROFILER_SLOTS[3..])] {
        for layout in slots.iter().filter_map(|slot| slot.arguments.as_ref()) {
            check_struct(&mut source, &format!("{prefix}_{}_Args", layout.name), layout);
        }
    }
    writeln!(source, "SAME(sizeof(PJRT_Profiler_Extension), {})", size_of::<ProfilerExtension>()).unwrap();
    writeln!(source, "SAME(offsetof(PLUGIN_Profiler_Api, consume), {})", size_of::<ProfilerApi>()).unwrap();

    let file = tempfile::Builder::new().suffix(".c").tempfile().unwrap();
    std::fs::write(&file, source).unwrap();
    let output =
        Command::new("cc").args(["-fsyntax-only", "-I"]).arg(headers).arg(file.path()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

/// The functions are the table's last members.
fn check_table(source: &mut String, table: &str, slots: &[Slot]) {
    for (index, Slot { name, arguments, .. }) in slots.iter().enumerate() {
        let from_end = (slots.len() - index) * size_of::<usize>();
        writeln!(source, "SAME(sizeof(PJRT_{table}) - offsetof(PJRT_{table}, PJRT_{name}), {from_end})")
            .unwrap();
        if let Some(layout) = arguments {
            check_struct(source, &format!("PJRT_{name}_Args"), layout);
        }
    }
}

fn check_struct(source: &mut String, name: &str, layout: &Layout) {
    writeln!(source, "SAME({name}_STRUCT_SIZE, {})", layout.size()).unwrap();
    for field in layout.fields {
        let member = field.name.trim_start_matches("r#").trim_start_matches('_');
        writeln!(source, "SAME(offsetof({name}, {member}), {})", field.offset).unwrap();
        // A larger field stands for several members, and the next offset checks where it ends.
        if field.size <= size_of::<u64>() {
            writeln!(source, "SAME(sizeof((({name} *)0)->{member}), {})", field.size).unwrap();
        }
    }
}
