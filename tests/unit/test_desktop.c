#include "tests/unit/unit.h"

#include "mux/input.h"
#include "vm/desktop/actions.h"

static const char *const actions[][2] = {
	{ "type", "{\"text\":\"The quick BROWN FOX, ~{jumps}~ over\\r\\n\\tthe lazy dog!\"}" },
	{ "key", "{\"keys\":\"ctrl+alt+shift+super+a+b+c+d ctrl++ + F12 kp_enter shift+?\"}" },
	{ "move", "{\"x\":4095,\"y\":0}" },
	{ "click", "{\"x\":1,\"y\":2,\"count\":100,\"button\":\"right\",\"hold\":\"ctrl+alt\"}" },
	{ "scroll", "{\"direction\":\"down\",\"count\":100,\"x\":null}" },
	{ "drag", "{\"x\":4095,\"y\":599,\"x2\":0,\"y2\":0,\"hold\":\"shift\"}" },
};

/* Never more than Linux queues, every key let go, and no write that leaves a typed key down. */
static void check_steps(const struct buf *list, bool holds_keys)
{
	const struct input_step *steps = (const void *)list->data;
	bool down[0x120] = { 0 };
	size_t queued = 0, held = 0;

	for (size_t i = 0; i < list->len / sizeof(*steps); i++) {
		if (steps[i].kind == STEP_SETTLE) {
			assert_true(holds_keys || !held);
			queued = 0;
		} else if (steps[i].kind != STEP_PAUSE) {
			assert_true(++queued <= INPUT_QUEUE_EVENTS);
		}
		if (steps[i].type == 3)
			assert_in_range(steps[i].value, 0, 32767);
		if (steps[i].type != 1)
			continue;
		assert_int_equal(down[steps[i].code], !steps[i].value);
		down[steps[i].code] = steps[i].value;
		held = steps[i].value ? held + 1 : held - 1;
	}
	assert_int_equal(queued + held, 0);
}

TEST(whatever_is_accepted_is_safe_to_play)
{
	for (size_t round = 0; round < 20000; round++) {
		const char *const *action = actions[round % ARRAY_SIZE(actions)];
		AUTO(steps_release) struct steps steps = { { SCREEN_MAX_SIDE, 600 } };
		AUTO(buf_release) struct buf text = { 0 };
		struct err err = { 0 };

		buf_add_str(&text, action[1]);
		if (round >= ARRAY_SIZE(actions))
			random_mutate(&text);

		AUTO(cJSON_Delete) cJSON *fields = json_parse(buf_str(&text), text.len, &err);

		if (cJSON_IsObject(fields) && action_plan(action[0], fields, &steps, &err))
			check_steps(&steps.list,
				    json_get(fields, "hold") || json_get(fields, "x2"));
		else
			assert_true(round >= ARRAY_SIZE(actions));
	}
}

TEST(a_position_scales_back_to_its_pixel)
{
	static const unsigned sides[] = { 1, 800, 1280, 1366, SCREEN_MAX_SIDE };

	for (const unsigned *side = sides; side < sides + ARRAY_SIZE(sides); side++) {
		for (unsigned x = 0; x < *side; x++) {
			AUTO(steps_release) struct steps steps = { { *side, 1 } };

			steps_move(&steps, (struct point){ x, 0 });

			const struct input_step *list = (const void *)steps.list.data;

			assert_int_equal(list[0].value * *side / 32768, x);
			assert_int_equal(list[3].value * *side / 32768, x);
		}
	}
}

TEST(nine_keys_are_too_many)
{
	struct chord chord;
	struct err err;

	assert_false(chord_parse("a+b+c+d+e+f+g+h+i", &chord, &err));
	assert_contains(err.message, "at most 8");
}

TEST(a_screen_past_the_limit_is_refused)
{
	AUTO(screen_release) struct screen screen = { 0 };
	struct err err;

	buf_printf(&screen.pixels, "P6\n1 4097\n255\n%*s", 3 * 4097, "");
	assert_false(screen_parse_ppm(&screen, &err));
	assert_contains(err.message, "1x4097, and the limit is 4096x4096");
}

TEST(an_accepted_picture_has_all_its_pixels)
{
	for (int round = 0; round < 20000; round++) {
		AUTO(screen_release) struct screen screen = { 0 };
		AUTO(buf_release) struct buf png = { 0 };
		struct err err;

		buf_add_str(&screen.pixels, "P6\n2 2\n255\n \n1234567890");
		if (round)
			random_mutate(&screen.pixels);
		if (!screen_parse_ppm(&screen, &err)) {
			assert_true(round);
			continue;
		}
		assert_int_equal(screen.pixels.len, 3 * screen.size.width * screen.size.height);
		assert_true(screen_to_png(&screen, &png, &err));
		assert_memory_equal(png.data + png.len - 12, "\0\0\0\0IEND\xae\x42\x60\x82", 12);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(whatever_is_accepted_is_safe_to_play),
		cmocka_unit_test(a_position_scales_back_to_its_pixel),
		cmocka_unit_test(nine_keys_are_too_many),
		cmocka_unit_test(a_screen_past_the_limit_is_refused),
		cmocka_unit_test(an_accepted_picture_has_all_its_pixels),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
