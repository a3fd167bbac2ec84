/* An accepted action ends settled, and an accepted picture has all of its pixels. */
#include "tests/fuzz/fuzz.h"

#include "vm/desktop/actions.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const char *const *name =
		STRINGS("type", "key", "move", "click", "scroll", "drag", "button");
	AUTO(screen_release) struct screen screen = { 0 };
	struct err err;

	buf_add(&screen.pixels, data, size);

	AUTO(cJSON_Delete) cJSON *fields = json_parse(buf_str(&screen.pixels), size, &err);

	for (; *name && cJSON_IsObject(fields); name++) {
		AUTO(steps_release) struct steps steps = { { 1280, 800 } };

		if (action_plan(*name, fields, &steps, &err))
			assert(!steps.unsettled);
	}
	if (screen_parse_ppm(&screen, &err))
		assert(screen.pixels.len == (size_t)3 * screen.size.width * screen.size.height);
	return 0;
}
