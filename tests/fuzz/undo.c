/* No journal entry or path leads out of its folder, and any name matches itself. */
#include "tests/fuzz/fuzz.h"

#include "util/spelling.h"
#include "util/text.h"
#include "vm/review/journal.h"

static void check_inside(const char *path)
{
	AUTO(free) char *framed = xasprintf("/%s/", path);

	assert(*path != '/' && !strstr(framed, "/../"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const char *bytes = (const char *)data;
	AUTO(free) char *text = xstrndup(bytes, MIN(size, 64));
	AUTO(entry_release) struct entry entry = { 0 };
	AUTO(pathspec_release) struct pathspec spec = { 0 };
	AUTO(spelling_release) struct spelling name = spelling_of_name(text);
	AUTO(spelling_release) struct spelling pattern = spelling_of_pattern(text);

	entry_parse(&entry, bytes, size, &(struct err){ 0 });
	for (size_t i = 0; i < entry.count; i++) {
		check_inside(entry.steps[i].path);
		assert(entry.steps[i].old_data + entry.steps[i].old_size <= bytes + size);
	}
	if (pathspec_add(&spec, "/top", "/top/[a]", text, &(struct err){ 0 })) {
		check_inside(spec.items->path);
		assert(!pathspec_covers(&spec, spec.items->path) == spec.items->excludes);
	}
	assert(strpbrk(text, "[\\") || spelling_matches(&pattern, &name));
	return 0;
}
