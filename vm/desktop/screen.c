#include "vm/desktop/screen.h"

#include <zlib.h>

#include "util/bytes.h"
#include "util/lazy.h"
#include "util/text.h"

#define PIXEL_BYTES 3
#define PNG_SIGNATURE "\x89PNG\r\n\x1a\n"
#define PNG_TRUE_COLOUR 2
#define PNG_FILTER_UP 2

/* The last of zlib's fast levels. A live view pays for it at each frame. */
#define COMPRESSION_LEVEL 3

/* Returns what follows the number and the separator, or NULL. Accepts NULL. */
static const char *read_side(const char *text, const char *separator, unsigned *side)
{
	size_t len = text ? strspn(text, "0123456789") : 0;

	if (!len || len > 9)
		return NULL;
	*side = (unsigned)strtoul(text, NULL, 10);
	return skip_prefix(text + len, separator);
}

bool screen_parse_ppm(struct screen *screen, struct err *err)
{
	struct screen_size *size = &screen->size;
	const char *start = buf_str(&screen->pixels);
	const char *at = read_side(skip_prefix(start, "P6\n"), " ", &size->width);

	at = read_side(at, "\n255\n", &size->height);
	if (at && MAX(size->width, size->height) > SCREEN_MAX_SIDE) {
		err_set(err, ERR_CONFLICT, "the guest's screen is %ux%u, and the limit is %dx%d",
			size->width, size->height, SCREEN_MAX_SIDE, SCREEN_MAX_SIDE);
		return err_hint(err, "choose a smaller mode in the guest");
	}
	if (at)
		buf_consume(&screen->pixels, (size_t)(at - start));
	return (at && screen->pixels.len &&
		screen->pixels.len == (size_t)size->width * size->height * PIXEL_BYTES) ||
	       err_set(err, ERR_FAILED, "QEMU's picture of the screen is damaged");
}

static void add_chunk(struct buf *png, const char *type, const void *data, size_t len)
{
	uint8_t number[4];

	store_be32(number, (uint32_t)len);
	buf_add(png, number, sizeof(number));

	size_t start = png->len;

	buf_add_str(png, type);
	buf_add(png, data, len);
	store_be32(number,
		   (uint32_t)crc32(0, (Bytef *)png->data + start, (uInt)(png->len - start)));
	buf_add(png, number, sizeof(number));
}

/* Each byte less the one above it, which on a desktop is mostly zero. */
static void filter_rows(const struct screen *screen, struct buf *filtered)
{
	size_t stride = (size_t)screen->size.width * PIXEL_BYTES;

	for (size_t y = 0; y < screen->size.height; y++) {
		const char *row = screen->pixels.data + y * stride;

		buf_add_byte(filtered, PNG_FILTER_UP);
		buf_add(filtered, row, stride);
		if (!y)
			continue;

		char *out = filtered->data + filtered->len - stride;
		const char *above = row - stride;

		for (size_t i = 0; i < stride; i++)
			out[i] = (char)(out[i] - above[i]);
	}
}

bool screen_to_png(const struct screen *screen, struct buf *png, struct err *err)
{
	AUTO(buf_release) struct buf filtered = { 0 };
	uint8_t header[13] = { [8] = 8, PNG_TRUE_COLOUR };

	if (!lazy_load(LAZY_Z, err))
		return false;
	filter_rows(screen, &filtered);

	uLongf len = compressBound(filtered.len);
	AUTO(free) Bytef *packed = xmalloc(len);

	if (compress2(packed, &len, (Bytef *)filtered.data, filtered.len, COMPRESSION_LEVEL) !=
	    Z_OK)
		return err_set(err, ERR_FAILED, "cannot compress the screenshot");
	store_be32(header, screen->size.width);
	store_be32(header + 4, screen->size.height);
	buf_add_str(png, PNG_SIGNATURE);
	add_chunk(png, "IHDR", header, sizeof(header));
	add_chunk(png, "IDAT", packed, len);
	add_chunk(png, "IEND", "", 0);
	return true;
}

void screen_release(struct screen *screen)
{
	buf_release(&screen->pixels);
}
