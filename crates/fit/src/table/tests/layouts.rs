//! Titles, notes, totals and faulty rows are passed over in plain sight, or refused by name.

use super::*;

#[test]
fn what_surrounds_the_table_changes_nothing() {
    let titles = [
        "Scaling sweep,,\n,,\n",
        "sep=,\n",
        "[draft] Loss against params, March\n\n",
        "# params, tokens, flops and loss of each run\n# seed: 1, 2\n",
        "seed,42,lr,0.001\n",
        "Model,,Results\n",
    ];
    for title in titles {
        assert_clean(format!("{title}{CLEAN}"));
        assert!(read(format!("{title}{CLEAN}")).summary.notes[0].contains("above the header"));
    }
    assert_clean(CLEAN.replace('\n', ",\n,,,\n  \n\n"));
    assert_clean(each_line(|_, line| format!(",{line}")));
    assert_clean(CLEAN.replace("2.805\n", "2.805\n\u{feff}Params,Tokens,Loss\n"));
    assert_clean(
        "params,tokens,loss\n(M),billions,nats\n70,1.4,3.412\n410,8.2,2.805\n1300,26,2.519\n1300,52,2.433",
    );
}

#[test]
fn totals_notes_and_comments_are_counted_and_shown() {
    let tails = [
        "Total,87600000000,11.169",
        "3080000000,87600000000,11.169",
        "770000000,21900000000,2.792",
        "Source: our cluster,,",
        "Runs took 3 days, or less",
        "#2000000000,4000000000,2.9",
        "# seeds 1, 2, 3, 4, 5",
    ];
    for tail in tails {
        let table = read(format!("{CLEAN}\n{tail}\n"));
        assert_eq!(table.runs, clean_runs(), "{tail}");
        assert_warned(&table, "1 row left out: a note, a comment or a total (line 7 `");
    }
    let table = read(with_columns("label|a|b|c|d") + "1e9,3e10,2.9,Median\n1.3e9,5.2e10,3.412,max\n");
    assert_eq!(table.runs, clean_runs());
}

#[test]
fn settings_that_look_like_totals_or_comments_are_runs() {
    assert_clean(with_columns("pooling|mean|max|mean|max"));
    assert_clean(each_line(|number, line| {
        format!("{},{line}", ["count", "total", "body", "total", "body"][number])
    }));
    assert_clean(each_line(|number, line| {
        format!("{},{line}", if number == 0 { "colour" } else { "#faebdd" })
    }));
}

#[test]
fn each_faulty_row_is_counted_under_its_cause() {
    let table = read(format!(
        "{CLEAN}1e8,1e9,\n1e8,1e9,NA\n1e8,0,3\n-1e8,1e9,3\n1e8,1e9,inf\n1e8,1e9,#DIV/0!\n2.7,1e9,3\nNA,NA,NA\n"
    ));
    assert_eq!(table.runs, clean_runs());
    let expected = [
        "2 rows left out: loss is missing or NaN (line 6, line 7 `NA`)",
        "1 row left out: tokens is not above zero (line 8 `0`)",
        "1 row left out: params is not above zero (line 9 `-1e8`)",
        "1 row left out: loss is infinite (line 10 `inf`)",
        "1 row left out: loss is not a number (line 11 `#DIV/0!`)",
        "1 row left out: params is missing or NaN (line 13 `NA`)",
        "1 row left out: params is under 500, so it lacks a unit such as M or B (line 12 `2.7`)",
    ];
    assert_eq!(table.summary.warnings, expected);
    assert_refused(
        "params,tokens,loss\n1e8,1e9,low\n",
        &["no row is left", "loss is not a number (line 2 `low`)"],
    );
}

#[test]
fn unfinished_runs_are_left_out_unless_the_status_is_ignored() {
    let text = with_columns("State|finished|Crashed|running|finished");
    assert_warned(&read(&text), "1 row left out: State is crashed (line 3)");
    assert_eq!(read(&text).runs.len(), 2);
    assert_eq!(read_with(&text, &column(Role::Status, "none")).runs, clean_runs());
    assert_eq!(read(with_columns("diverged|False|True|False|False")).runs.len(), 3);
}

#[test]
fn rows_that_would_shift_or_vanish_are_refused() {
    assert_refused(format!("{CLEAN}1,300,000,26B,2.5\n"), &["line 6 has 5 cells", "quotes"]);
    assert_refused("params,tokens,loss\n1,300M,26B,2.5\n1,400M,26B,2.4\n", &["line 2 has 4 cells"]);
    assert_refused(with_columns("note|ok|\"5 inch|ok|ok"), &["quote that opens on line 3"]);
    assert_refused(format!("{CLEAN}tokens,params,loss\n1e9,1e8,3\n"), &["line 6 starts a second table"]);
    assert_clean(with_columns("note|\"two\nlines, 1, 2\"|b|c|d"));
    assert_warned(&read(with_columns("note|a|b|c|d") + "1e8,1e9,3.1\n"), "first on line 6");
}

#[test]
fn no_point_goes_missing() {
    let points = |text: &str| Input::new("t", text).points(&ReadOptions::default());
    let (found, _) = points("Plan\nN;C\n1B;6e20\n1B;6e20\n").unwrap();
    assert_eq!(found, [crate::Point::new(1e9, 1e11); 2]);
    for (row, cause) in [
        ("1B,", "tokens is missing"),
        ("7,1T", "under 500"),
        ("x,y", "not a number"),
        ("#REF!,1T", "not a number"),
    ] {
        let message = points(&format!("params,tokens\n1B,1T\n2B,1T\n{row}\n")).unwrap_err().to_string();
        assert!(message.contains(cause) && message.contains("line 4"), "{message}");
    }
}
