/* Any text is taken or refused as a mount and as a pattern, and a mount's paths are absolute. */
#include "tests/fuzz/fuzz.h"

#include "vm/mounts/globs.h"
#include "vm/mounts/spec.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(free) char *text = xstrndup((const char *)data, size);
	AUTO(mount_words_release) struct mount_words words = { 0 };
	AUTO(mount_spec_release) struct mount_spec spec = { 0 };
	AUTO(globs_release) struct globs globs = { 0 };
	struct err err;

	if (mount_words_parse(&words, text, &err) &&
	    mount_spec_resolve(&spec, &words, false, size % 2, &err))
		assert(*spec.host_path == '/' && *spec.targets.items[0] == '/');
	if (globs_add(&globs, GLOB_HIDE, text, &err))
		globs_step(&globs, &globs.top, "name", NULL);
	return 0;
}
