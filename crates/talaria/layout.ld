/* Written by bench/layout; docs/performance.md says why. A pattern that no longer matches does no harm. */
SECTIONS {
.text.used : {
*(.text.unlikely.*)
}
} INSERT BEFORE .text;
