#include "image/decompress.h"

#include <fcntl.h>

#include "util/lazy.h"

#define CHUNK_SIZE (256 * KIB)

static bool open_gzip(struct decompressor *self, int fd, struct err *err)
{
	if (!lazy_load(LAZY_Z, err))
		return false;

	AUTO(close) int copy = lseek(fd, 0, SEEK_SET) < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, 0);

	if (copy < 0 || !(self->gzip = gzdopen(copy, "r")))
		return err_sys(err, errno, "cannot read %s", self->name);
	take_fd(&copy);
	return true;
}

bool decompressor_open(struct decompressor *self, int fd, uint64_t max_bytes, const char *name,
		       struct err *err)
{
	struct archive_entry *entry;

	*self = (struct decompressor){ name, unpack_reader(err), .room = max_bytes };
	if (!self->raw)
		return false;
	archive_read_support_format_raw(self->raw);
	if (lseek(fd, 0, SEEK_SET) < 0 ||
	    archive_read_open_fd(self->raw, fd, CHUNK_SIZE) != ARCHIVE_OK ||
	    archive_read_next_header(self->raw, &entry) != ARCHIVE_OK)
		return unpack_error(self->raw, name, err);
	if (archive_filter_code(self->raw, 0) == ARCHIVE_FILTER_NONE)
		return true;
	self->chunk = xmalloc(CHUNK_SIZE);

	/* The last filter is the file itself. */
	int outermost = archive_filter_code(self->raw, archive_filter_count(self->raw) - 2);

	return outermost != ARCHIVE_FILTER_GZIP || open_gzip(self, fd, err);
}

static la_ssize_t read_gzip(struct decompressor *self)
{
	int got = gzread(self->gzip, self->chunk, CHUNK_SIZE), status;

	gzerror(self->gzip, &status);
	if (status == Z_OK)
		return got;
	if (status == Z_ERRNO)
		err_sys(&self->failure, errno, "cannot read %s", self->name);
	else
		err_set(&self->failure, ERR_INVALID, "cannot read %s: %s", self->name,
			status == Z_BUF_ERROR ? "it is cut short"
					      : "it is damaged, by gzip's checksum");
	return -1;
}

la_ssize_t decompressor_read(struct archive *reader, void *context, const void **data)
{
	struct decompressor *self = context;
	la_ssize_t got = self->gzip ? read_gzip(self)
				    : archive_read_data(self->raw, self->chunk, CHUNK_SIZE);

	(void)reader;
	if (got < 0 && !self->gzip)
		unpack_error(self->raw, self->name, &self->failure);
	if (got > 0 && (uint64_t)got > self->room) {
		err_set(&self->failure, ERR_INVALID, "%s unpacks to more than it may", self->name);
		got = -1;
	}
	self->failed |= got < 0;
	self->room -= (uint64_t)MAX(got, 0);
	*data = self->chunk;
	return got;
}

void decompressor_drain(struct decompressor *self)
{
	const void *data;

	while (self->chunk && !self->failed && decompressor_read(NULL, self, &data) > 0)
		;
}

void decompressor_release(struct decompressor *self)
{
	if (self->gzip)
		gzclose(self->gzip);
	if (self->raw)
		archive_read_free(self->raw);
	free(self->chunk);
}
