#include "tests/unit/unit.h"

#include "mux/mux.h"
#include "mux/record.h"

#define STREAMS 5

struct side {
	struct mux mux;
	struct mux_stream *streams[STREAMS];
	size_t accepted;
	struct buf sent[STREAMS], got[STREAMS];
};

static bool accept_open(const struct frame *frame, void *context)
{
	struct side *side = context;

	if (frame->type != FRAME_OPEN || side->accepted == STREAMS)
		return false;
	side->streams[side->accepted] = mux_accept(&side->mux, frame->stream);
	return side->streams[side->accepted++] != NULL;
}

/* Moves up to that many bytes, so that frames arrive cut anywhere. */
static void carry(struct side *from, struct side *to, size_t most)
{
	size_t waiting = mux_flush(&from->mux);
	size_t len = MIN(waiting, most);

	buf_add(&to->mux.in, from->mux.out.data, len);
	buf_consume(&from->mux.out, len);
	assert_true(mux_parse(&to->mux, accept_open, to));
}

static void connect_sides(struct side *host, struct side *agent)
{
	mux_init(&host->mux, MUX_HOST);
	mux_init(&agent->mux, MUX_AGENT);
	for (size_t i = 0; i < STREAMS; i++)
		mux_open(&host->mux, &(struct buf){ 0 }, &host->streams[i], 1);
	carry(host, agent, SIZE_MAX);
	assert_int_equal(agent->accepted, STREAMS);
}

static void side_release(struct side *side)
{
	mux_release(&side->mux);
	for (size_t i = 0; i < STREAMS; i++) {
		buf_release(&side->sent[i]);
		buf_release(&side->got[i]);
	}
}
#define auto_side_release side_release

static void write_random(struct side *side, size_t index, size_t len)
{
	char *data = buf_reserve(&side->sent[index], len);

	random_fill(data, len);
	if (random_below(2)) {
		mux_write(side->streams[index], data, len);
	} else {
		AUTO(buf_release) struct buf frame = { 0 };

		buf_add(&frame, (char[FRAME_HEADER_SIZE]){ 0 }, FRAME_HEADER_SIZE);
		buf_add(&frame, data, len);
		mux_write_frame(&side->mux, side->streams[index], &frame);
		assert_int_equal(frame.len, 0);
	}
	buf_commit(&side->sent[index], len);
}

static void read_some(struct side *side, size_t index, size_t most)
{
	struct mux_stream *stream = side->streams[index];
	size_t len = MIN(stream->received.len, most);

	assert_true(stream->received.len <= MUX_WINDOW);
	buf_add(&side->got[index], stream->received.data, len);
	mux_consume(&side->mux, stream, len);
}

/* Reads everything on the streams from first on. */
static void settle(struct side *sides, size_t first)
{
	for (int round = 0; round < 400; round++) {
		carry(&sides[round % 2], &sides[1 - round % 2], SIZE_MAX);
		for (size_t i = first; i < STREAMS; i++)
			read_some(&sides[1 - round % 2], i, SIZE_MAX);
	}
}

static void assert_arrived(const struct side *from, const struct side *to, size_t index)
{
	assert_int_equal(to->got[index].len, from->sent[index].len);
	assert_memory_equal(buf_str(&to->got[index]), buf_str(&from->sent[index]),
			    from->sent[index].len);
}

TEST(every_byte_arrives_in_order_however_the_port_cuts_them)
{
	struct side sides[2] = { 0 };

	connect_sides(&sides[0], &sides[1]);
	for (int step = 0; step < 4000; step++) {
		size_t which = random_below(2), index = random_below(STREAMS);
		size_t len = random_below(random_below(8) ? 300 : 200 * KIB);

		if (step % 3 == 0)
			write_random(&sides[which], index, len);
		else if (step % 3 == 1)
			carry(&sides[which], &sides[1 - which], len);
		else
			read_some(&sides[which], index, len);
	}
	settle(sides, 0);
	for (size_t i = 0; i < STREAMS; i++) {
		assert_arrived(&sides[0], &sides[1], i);
		assert_arrived(&sides[1], &sides[0], i);
	}
	side_release(&sides[0]);
	side_release(&sides[1]);
}

TEST(a_stream_that_nobody_reads_holds_back_only_itself)
{
	struct side sides[2] = { 0 };

	connect_sides(&sides[0], &sides[1]);
	write_random(&sides[1], 0, 4 * MUX_WINDOW);
	write_random(&sides[1], 1, 4 * MUX_WINDOW);
	settle(sides, 1);
	assert_arrived(&sides[1], &sides[0], 1);
	assert_int_equal(sides[0].streams[0]->received.len, MUX_WINDOW);
	settle(sides, 0);
	assert_arrived(&sides[1], &sides[0], 0);
	side_release(&sides[0]);
	side_release(&sides[1]);
}

static bool host_takes(enum frame_type type, uint32_t stream, const void *data, size_t size,
		       int times)
{
	AUTO(side_release) struct side host = { 0 };
	AUTO(side_release) struct side agent = { 0 };

	connect_sides(&host, &agent);
	while (times--)
		frame_add(&host.mux.in, type, stream, data, size);
	return mux_parse(&host.mux, accept_open, &host);
}

TEST(a_peer_that_breaks_the_rules_is_refused)
{
	static const char payload[FRAME_MAX_PAYLOAD + 1];
	const int per_window = MUX_WINDOW / FRAME_MAX_PAYLOAD;

	assert_true(host_takes(FRAME_DATA, 1, payload, FRAME_MAX_PAYLOAD, per_window));
	assert_false(host_takes(FRAME_DATA, 1, payload, FRAME_MAX_PAYLOAD, per_window + 1));
	assert_false(host_takes(FRAME_DATA, 1, payload, FRAME_MAX_PAYLOAD + 1, 1));
	assert_false(host_takes(FRAME_CREDIT, 1, "\0\0\0\1", 4, 1));
	assert_false(host_takes(FRAME_TYPE_COUNT, 1, NULL, 0, 1));
	assert_true(host_takes(FRAME_OPEN, 2, NULL, 0, 1));
	assert_false(host_takes(FRAME_OPEN, 2, NULL, 0, 2));
	assert_false(host_takes(FRAME_OPEN, 99, NULL, 0, 1));
}

TEST(a_record_gives_back_its_fields_and_damage_stays_inside_it)
{
	for (int round = 0; round < 5000; round++) {
		AUTO(buf_release) struct buf bytes = { 0 };
		size_t start = record_begin(&bytes, 7);
		uint64_t number = random_u64() >> random_below(64);
		struct record record;
		struct field field;

		record_add_string(&bytes, 200, "a tag from the future");
		record_add_number(&bytes, 1, number);
		record_end(&bytes, start);
		assert_int_equal(record_parse(bytes.data, bytes.len, KIB, &record), PARSE_OK);
		assert_int_equal(record_number(&record, 1), number);
		assert_int_equal(record_parse(bytes.data, random_below(bytes.len), KIB, &record),
				 PARSE_MORE);
		assert_int_equal(record_parse(bytes.data, bytes.len, 8, &record), PARSE_BAD);

		random_mutate(&bytes);
		if (record_parse(bytes.data, bytes.len, KIB, &record) != PARSE_OK)
			continue;
		for (size_t cursor = 0; record_next(&record, &cursor, &field);)
			assert_true(field.data + field.size <= bytes.data + bytes.len);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_byte_arrives_in_order_however_the_port_cuts_them),
		cmocka_unit_test(a_stream_that_nobody_reads_holds_back_only_itself),
		cmocka_unit_test(a_peer_that_breaks_the_rules_is_refused),
		cmocka_unit_test(a_record_gives_back_its_fields_and_damage_stays_inside_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
