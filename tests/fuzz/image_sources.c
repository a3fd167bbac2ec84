/* Any text as a container reference, a registry's challenge and a Debian index; ~ is a newline. */
#include "tests/fuzz/fuzz.h"

#include "image/debian/index.h"
#include "image/oci/reference.h"
#include "util/text.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(free) char *text = xstrndup((const char *)data, size);
	AUTO(free) char *realm = oci_challenge_value(text, "realm");
	AUTO(debian_files_release) struct debian_files files = { 0 };
	struct oci_reference reference;
	struct err err;

	assert(!realm || strlen(realm) < size);
	assert(!oci_reference_parse(text, &reference) ||
	       (!strpbrk(reference.registry, "/@?#") && !strstr(reference.repository, "/.")));
	for (char *mark = text; (mark = strchr(mark, '~'));)
		*mark = '\n';
	debian_release_find(text, "p", &files, &err);
	debian_choose_base(text, &files, &err);
	for (size_t i = 0; i < files.count; i++)
		assert(sha256_is_valid(files.items[i].hash.hex));
	return 0;
}
