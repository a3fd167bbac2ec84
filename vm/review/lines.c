/* Myers's greedy search, in legs of bounded length. */
#include "vm/review/lines.h"

#include <string.h>

#define CONTEXT 3L
#define LEG_EDITS_MAX 1024L

struct line {
	struct bytes text; /* with its newline, if it has one */
	bool changed;
};

struct side {
	struct line *lines;
	long count;
};

static struct side split(struct bytes text)
{
	struct side side = { xcalloc(1, sizeof(struct line)) };
	size_t capacity = 1;

	for (size_t at = 0, len; at < text.len; at += len) {
		const char *newline = memchr(text.data + at, '\n', text.len - at);

		len = newline ? (size_t)(newline + 1 - (text.data + at)) : text.len - at;
		if ((size_t)side.count == capacity)
			side.lines = xreallocarray(side.lines, capacity *= 2, sizeof(struct line));
		side.lines[side.count++] = (struct line){ { text.data + at, len } };
	}
	return side;
}

static bool same(const struct line *a, const struct line *b)
{
	return a->text.len == b->text.len && memcmp(a->text.data, b->text.data, a->text.len) == 0;
}

static void advance(struct side *side, long lines)
{
	side->lines += lines;
	side->count -= lines;
}

/* How far into the old text that many edits reach on a diagonal (old - new); -1 for not at all. */
static long *cell(long *reach, long edits, long diagonal)
{
	return &reach[edits * (edits + 1) / 2 + (diagonal + edits) / 2];
}

/* The diagonal from which the best step leads here, and *x where it lands; -1 if none does. */
static long best_step(long *reach, long edits, long diagonal, const struct side *old,
		      const struct side *new, long *x)
{
	long by_adding = diagonal < edits ? *cell(reach, edits - 1, diagonal + 1) : -1;
	long by_removing = diagonal > -edits ? *cell(reach, edits - 1, diagonal - 1) : -1;

	if (by_adding - diagonal > new->count)
		by_adding = -1;
	by_removing = by_removing >= 0 && by_removing < old->count ? by_removing + 1 : -1;
	*x = MAX(by_adding, by_removing);
	return by_adding >= by_removing ? diagonal + 1 : diagonal - 1;
}

/* Returns the diagonal that gets furthest with that many edits. */
static long extend(long *reach, long edits, const struct side *old, const struct side *new)
{
	long best = 0, best_progress = -1;

	for (long diagonal = -edits; diagonal <= edits; diagonal += 2) {
		long x = 0;

		if (edits)
			best_step(reach, edits, diagonal, old, new, &x);
		while (x >= 0 && x < old->count &&
		       x - diagonal < new->count &&same(&old->lines[x], &new->lines[x - diagonal]))
			x++;
		*cell(reach, edits, diagonal) = x;
		if (x >= 0 && 2 * x - diagonal > best_progress) {
			best = diagonal;
			best_progress = 2 * x - diagonal;
		}
	}
	return best;
}

/* Marks the edits of one leg, and moves both sides past it. */
static void mark_leg(long *reach, struct side *old, struct side *new)
{
	long edits = -1, diagonal, end;

	do {
		diagonal = extend(reach, ++edits, old, new);
		end = *cell(reach, edits, diagonal);
	} while (edits < LEG_EDITS_MAX && (end < old->count || end - diagonal < new->count));

	for (long at = diagonal, x; edits; edits--) {
		long from = best_step(reach, edits, at, old, new, &x);

		if (from > at)
			new->lines[x - at - 1].changed = true;
		else
			old->lines[x - 1].changed = true;
		at = from;
	}
	advance(old, end);
	advance(new, end - diagonal);
}

static void mark_changes(struct side old, struct side new)
{
	size_t rows = (size_t)MIN(LEG_EDITS_MAX, old.count + new.count) + 1;
	AUTO(free) long *reach = xreallocarray(NULL, rows * (rows + 1) / 2, sizeof(*reach));

	while (old.count && new.count)
		mark_leg(reach, &old, &new);
	for (long i = 0; i < old.count; i++)
		old.lines[i].changed = true;
	for (long i = 0; i < new.count; i++)
		new.lines[i].changed = true;
}

struct place {
	long old, new;
};

static bool is_changed(const struct side *side, long index)
{
	return index < side->count && side->lines[index].changed;
}

/* Moves past the lines that both sides have, and returns how many there were. */
static long skip_same(const struct side *old, const struct side *new, struct place *at)
{
	long start = at->old;

	while (at->old < old->count && !is_changed(old, at->old) && !is_changed(new, at->new))
		at->old++, at->new ++;
	return at->old - start;
}

static bool at_end(const struct side *old, const struct side *new, struct place at)
{
	return at.old == old->count && at.new == new->count;
}

static struct place find_hunk_end(const struct side *old, const struct side *new, struct place at)
{
	for (;;) {
		while (is_changed(old, at.old))
			at.old++;
		while (is_changed(new, at.new))
			at.new ++;

		struct place end = at;
		long gap = skip_same(old, new, &at);

		if (gap > 2 * CONTEXT || at_end(old, new, at))
			return (struct place){ end.old + MIN(gap, CONTEXT),
					       end.new + MIN(gap, CONTEXT) };
	}
}

static void add_range(struct buf *out, char sign, long start, long count)
{
	buf_printf(out, " %c%ld", sign, count ? start + 1 : start);
	if (count != 1)
		buf_printf(out, ",%ld", count);
}

static void add_line(struct buf *out, char sign, const struct line *line)
{
	buf_add_byte(out, (unsigned char)sign);
	buf_add(out, line->text.data, line->text.len);
	if (line->text.data[line->text.len - 1] != '\n')
		buf_add_str(out, "\n\\ No newline at end of file\n");
}

static void add_hunk(struct buf *out, const struct side *old, const struct side *new,
		     struct place at, struct place end, struct line_counts *counts)
{
	buf_add_str(out, "@@");
	add_range(out, '-', at.old, end.old - at.old);
	add_range(out, '+', at.new, end.new - at.new);
	buf_add_str(out, " @@\n");
	while (at.old < end.old || at.new < end.new) {
		if (is_changed(old, at.old)) {
			add_line(out, '-', &old->lines[at.old++]);
			counts->removed++;
		} else if (is_changed(new, at.new)) {
			add_line(out, '+', &new->lines[at.new ++]);
			counts->added++;
		} else {
			add_line(out, ' ', &old->lines[at.old++]);
			at.new ++;
		}
	}
}

struct line_counts lines_diff(struct buf *out, struct bytes old_text, struct bytes new_text)
{
	struct side old = split(old_text), new = split(new_text);
	struct line_counts counts = { 0 };
	struct place at = { 0 };

	mark_changes(old, new);
	for (long gap = skip_same(&old, &new, &at); !at_end(&old, &new, at);
	     gap = skip_same(&old, &new, &at)) {
		struct place start = { at.old - MIN(gap, CONTEXT), at.new - MIN(gap, CONTEXT) };

		at = find_hunk_end(&old, &new, at);
		add_hunk(out, &old, &new, start, at, &counts);
	}
	free(old.lines);
	free(new.lines);
	return counts;
}
