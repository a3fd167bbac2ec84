#include "vm/mounts/globs.h"

#include <fnmatch.h>

#include "util/text.h"

#define ANY_DEPTH "**"

static bool is_any_depth(const struct glob_step *step)
{
	return step->text && streq(step->text, ANY_DEPTH);
}

static void reach(const struct globs *globs, struct glob_state *state, size_t index)
{
	do {
		state->reached[index / 64] |= UINT64_C(1) << index % 64;
	} while (is_any_depth(&globs->steps[index++]));
}

static bool has_reached(const struct glob_state *state, size_t index)
{
	return state->reached[index / 64] >> index % 64 & 1;
}

static bool split_pattern(const char *pattern, struct strlist *parts, struct err *err)
{
	AUTO(free) char *copy = xstrdup(pattern);
	char *rest = NULL;

	for (size_t len = strlen(copy); len && copy[len - 1] == '/'; len--)
		copy[len - 1] = '\0';
	if (!strchr(copy, '/'))
		strlist_add(parts, ANY_DEPTH);
	for (char *part = strtok_r(copy, "/", &rest); part; part = strtok_r(NULL, "/", &rest)) {
		if (streq(part, ".."))
			return err_set(err, ERR_INVALID, "pattern '%s' has a '..' in it", pattern);
		if (!streq(part, "."))
			strlist_add(parts, part);
	}
	while (parts->count && streq(parts->items[parts->count - 1], ANY_DEPTH))
		strlist_remove(parts, parts->count - 1);
	if (!parts->count)
		return err_set(err, ERR_INVALID, "pattern '%s' names nothing in a mount", pattern);
	return true;
}

bool globs_add(struct globs *globs, enum glob_kind kind, const char *pattern, struct err *err)
{
	AUTO(strlist_release) struct strlist parts = { 0 };
	size_t first = globs->count;

	if (strlist_contains(&globs->patterns[kind], pattern))
		return true;
	if (!split_pattern(pattern, &parts, err))
		return err_hint(err, "give a name such as '*.pem', or a path from the top of the "
				     "mount such as config/secrets");
	if (first + parts.count + 1 > GLOB_STEPS_MAX)
		return err_set(err, ERR_INVALID, "too many patterns: they may have %d parts in all",
			       GLOB_STEPS_MAX);

	globs->count += parts.count + 1;
	globs->steps = xreallocarray(globs->steps, globs->count, sizeof(*globs->steps));
	for (size_t i = 0; i < parts.count; i++) {
		struct glob_step *step = &globs->steps[first + i];

		*step = (struct glob_step){ xstrdup(parts.items[i]), kind };
		if (kind == GLOB_HIDE)
			step->spelling = spelling_of_pattern(step->text);
	}
	globs->steps[globs->count - 1] = (struct glob_step){ NULL, kind };
	reach(globs, &globs->top, first);
	if (parts.count != 2 || !is_any_depth(&globs->steps[first]))
		globs->depend_on_place[kind] = true;
	strlist_add(&globs->patterns[kind], pattern);
	return true;
}

bool globs_add_all(struct globs *globs, const struct globs *more, struct err *err)
{
	for (enum glob_kind kind = GLOB_GUEST_ONLY; kind < GLOB_KINDS; kind++)
		for (size_t i = 0; i < more->patterns[kind].count; i++)
			if (!globs_add(globs, kind, more->patterns[kind].items[i], err))
				return false;
	return true;
}

/* Hiding covers every spelling, since on some hosts .ENV opens .env. */
static bool step_matches(const struct glob_step *step, const struct spelling *name)
{
	return step->kind == GLOB_HIDE ? spelling_matches(&step->spelling, name)
				       : fnmatch(step->text, name->given, 0) == 0;
}

enum glob_kind globs_step(const struct globs *globs, const struct glob_state *dir, const char *name,
			  struct glob_state *next)
{
	AUTO(spelling_release) struct spelling spelling = globs->patterns[GLOB_HIDE].count
								  ? spelling_of_name(name)
								  : (struct spelling){ name };
	struct glob_state state = { 0 };
	enum glob_kind verdict = GLOB_NONE;

	for (size_t i = 0; i < globs->count; i++) {
		const struct glob_step *step = &globs->steps[i];

		if (!step->text || !has_reached(dir, i))
			continue;
		if (is_any_depth(step))
			reach(globs, &state, i);
		else if (!step_matches(step, &spelling))
			continue;
		else if (step[1].text)
			reach(globs, &state, i + 1);
		else
			verdict = MAX(verdict, step->kind);
	}
	if (next)
		*next = state;
	return verdict;
}

bool globs_differ(const struct globs *globs, enum glob_kind kind, const struct glob_state *a,
		  const struct glob_state *b)
{
	for (size_t i = 0; i < globs->count; i++)
		if (globs->steps[i].kind == kind && has_reached(a, i) != has_reached(b, i))
			return true;
	return false;
}

void globs_list_last_names(const struct globs *globs, enum glob_kind kind, struct strlist *names)
{
	for (size_t i = 1; i < globs->count; i++)
		if (!globs->steps[i].text && globs->steps[i].kind == kind)
			strlist_add(names, globs->steps[i - 1].text);
}

void globs_release(struct globs *globs)
{
	for (size_t i = 0; i < globs->count; i++) {
		spelling_release(&globs->steps[i].spelling);
		free(globs->steps[i].text);
	}
	free(globs->steps);
	for (size_t kind = 0; kind < GLOB_KINDS; kind++)
		strlist_release(&globs->patterns[kind]);
	*globs = (struct globs){ 0 };
}
