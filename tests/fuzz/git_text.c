/* Any text is read as git's config and pointer file, and a config keeps no core.worktree. */
#include "tests/fuzz/fuzz.h"

#include <string.h>

#include "vm/mounts/git_text.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(free) char *text = xstrndup((const char *)data, size);
	size_t len = strlen(text);

	free(git_pointer_path(text, GIT_POINTER_PREFIX));
	free(git_config_take_work_tree(text));
	assert(strlen(text) == len && !git_config_take_work_tree(text));
	return 0;
}
