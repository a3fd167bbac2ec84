/* Whatever a guest lists and sends, no path leaves the folder and no content leaves the input. */
#include "tests/fuzz/fuzz.h"

#include "util/files.h"
#include "util/text.h"
#include "vm/review/patch.h"

static void check_paths(const struct inventory *inventory)
{
	for (size_t i = 0; i < inventory->entries.count; i++) {
		AUTO(free) char *path = path_join("/top", inventory->entries.items[i].path);
		AUTO(free) char *tidy = path_collapse(path);

		assert(streq(path, tidy) && skip_prefix(tidy, "/top/"));
		hold_for_path(inventory->entries.items[i].path, false);
	}
}

static void check_contents(const char *data, size_t size)
{
	struct change items[] = { { .path = "file", .new_mode = S_IFREG },
				  { .path = ".git", .new_mode = S_IFLNK } };
	struct changes changes = { items, ARRAY_SIZE(items) };

	if (changes_take_data(&changes, data, size, &(struct err){ 0 }))
		assert(items[1].data >= data && items[1].data + items[1].size <= data + size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const char *text = (const char *)data;
	AUTO(inventory_release) struct inventory inventory = { 0 };
	AUTO(buf_release) struct buf hunks = { 0 };

	if (inventory_parse(&inventory, text, size, &(struct err){ 0 }))
		check_paths(&inventory);
	check_contents(text, size);
	lines_diff(&hunks, (struct bytes){ text, size / 2 },
		   (struct bytes){ text + size / 2, size - size / 2 });
	return 0;
}
