/*
 * A bochs-display keeps its picture in memory of its own, which is neither the guest's RAM nor
 * device state. A whole migration would save it, but with all of the RAM. So its pages are added to
 * the state as a migration would have sent them, and a restore needs to know nothing of them.
 */
#include "util/bytes.h"
#include "util/files.h"
#include "util/text.h"
#include "vm/desktop/display.h"

#define BOCHS_VENDOR 0x1234
#define BOCHS_DEVICE 0x1111
#define MAX_VIDEO_MEMORY (256 * MIB)

/* From QEMU's migration format, which later versions go on reading. */
enum {
	STREAM_END = 0x00,
	SECTION_WHOLE = 0x04,
	SECTION_FOOTER = 0x7e,
	SECTION_ID = 0x7fffffff, /* any that no device has */
	RAM_VERSION = 4,
	RAM_PAGE = 0x08,
	RAM_END = 0x10,
	RAM_SAME_BLOCK = 0x20,
};

struct video_memory {
	int64_t slot, address, size;
};

static bool has_number(const cJSON *object, const char *key, int64_t number)
{
	return json_int(json_get(object, key), number, number, &number);
}

/* False for another kind of screen, and until the guest has mapped the memory. */
static bool locate(const cJSON *buses, struct video_memory *memory)
{
	const cJSON *devices = json_get(cJSON_GetArrayItem(buses, 0), "devices");
	const cJSON *device;

	cJSON_ArrayForEach(device, devices) {
		const cJSON *id = json_get(device, "id");
		const cJSON *region = cJSON_GetArrayItem(json_get(device, "regions"), 0);

		if (has_number(id, "vendor", BOCHS_VENDOR) &&
		    has_number(id, "device", BOCHS_DEVICE))
			return json_int(json_get(device, "slot"), 0, 31, &memory->slot) &&
			       json_int(json_get(region, "address"), 0, JSON_MAX_INT,
					&memory->address) &&
			       json_int(json_get(region, "size"), 0, MAX_VIDEO_MEMORY,
					&memory->size);
	}
	return false;
}

static void add_number(struct buf *stream, uint64_t number, size_t bytes)
{
	uint8_t wide[8];

	store_be64(wide, number);
	buf_add(stream, wide + sizeof(wide) - bytes, bytes);
}

static void add_name(struct buf *stream, const char *name)
{
	buf_add_byte(stream, (unsigned char)strlen(name));
	buf_add_str(stream, name);
}

/* A new QEMU's pages are zero, so those are left out. */
static void add_pages(struct buf *stream, const char *block, const struct buf *content)
{
	static const char zeros[MEMORY_PAGE];
	bool named = false;

	for (size_t at = 0; at + MEMORY_PAGE <= content->len; at += MEMORY_PAGE) {
		if (memcmp(content->data + at, zeros, MEMORY_PAGE) == 0)
			continue;
		add_number(stream, at | RAM_PAGE | (named ? RAM_SAME_BLOCK : 0), 8);
		if (!named)
			add_name(stream, block);
		named = true;
		buf_add(stream, content->data + at, MEMORY_PAGE);
	}
	add_number(stream, RAM_END, 8);
}

static void add_section(struct buf *stream, int64_t slot, const struct buf *content)
{
	AUTO(free) char *block = xasprintf("0000:00:%02x.0/bochs-display-vram", (unsigned)slot);

	buf_add_byte(stream, SECTION_WHOLE);
	add_number(stream, SECTION_ID, 4);
	add_name(stream, "ram");
	add_number(stream, 0, 4);
	add_number(stream, RAM_VERSION, 4);
	add_pages(stream, block, content);
	buf_add_byte(stream, SECTION_FOOTER);
	add_number(stream, SECTION_ID, 4);
}

bool display_save_memory(struct machine *machine, int state, off_t size, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *buses =
		qmp_query(qemu_qmp(machine->qemu), "query-pci", NULL, -1, err);
	AUTO(buf_release) struct buf content = { 0 };
	AUTO(buf_release) struct buf stream = { 0 };
	struct video_memory memory;

	if (!locate(buses, &memory))
		return buses;

	cJSON *range = cJSON_CreateObject();

	json_add_int(range, "val", memory.address);
	json_add_int(range, "size", memory.size);
	if (!machine_read_output(machine, "pmemsave", range, MAX_VIDEO_MEMORY, &content, err))
		return err_wrap(err, "cannot save the screen");

	/* The section takes the place of the byte that ended the state. */
	add_section(&stream, memory.slot, &content);
	buf_add_byte(&stream, STREAM_END);
	return pwrite_all(state, stream.data, stream.len, size - 1) ||
	       err_sys(err, errno, "cannot save the screen");
}
