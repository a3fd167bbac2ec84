#include "image/sha256.h"

#include <fcntl.h>
#include <openssl/evp.h>
#include <sodium.h>

#include "util/files.h"
#include "util/lazy.h"

#define CHUNK_SIZE (256 * KIB)

DEFINE_AUTO(EVP_MD_CTX_free, EVP_MD_CTX *)

static EVP_MD_CTX *begin(struct err *err)
{
	if (!lazy_load(LAZY_CRYPTO, err))
		return NULL;

	AUTO(EVP_MD_CTX_free) EVP_MD_CTX *hash = EVP_MD_CTX_new();

	if (!hash || !EVP_DigestInit_ex(hash, EVP_sha256(), NULL)) {
		err_set(err, ERR_FAILED, "OpenSSL offers no SHA-256");
		return NULL;
	}
	return take_ptr(&hash);
}

static bool finish(EVP_MD_CTX *hash, struct sha256 *out, struct err *err)
{
	unsigned char digest[32];

	if (!EVP_DigestFinal_ex(hash, digest, NULL))
		return err_set(err, ERR_FAILED, "OpenSSL failed to compute a SHA-256");
	sodium_bin2hex(out->hex, sizeof(out->hex), digest, sizeof(digest));
	return true;
}

bool sha256_bytes(const void *data, size_t len, struct sha256 *out, struct err *err)
{
	AUTO(EVP_MD_CTX_free) EVP_MD_CTX *hash = begin(err);

	if (!hash)
		return false;
	EVP_DigestUpdate(hash, data, len);
	return finish(hash, out, err);
}

bool sha256_file(const char *path, struct sha256 *out, struct err *err)
{
	AUTO(close) int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return err_sys(err, errno, "cannot read %s", path);

	AUTO(EVP_MD_CTX_free) EVP_MD_CTX *hash = begin(err);
	AUTO(free) char *chunk = xmalloc(CHUNK_SIZE);
	ssize_t got;

	if (!hash)
		return false;
	while ((got = read_full(fd, chunk, CHUNK_SIZE)) > 0)
		EVP_DigestUpdate(hash, chunk, (size_t)got);
	if (got < 0)
		return err_sys(err, errno, "cannot read %s", path);
	return finish(hash, out, err);
}
