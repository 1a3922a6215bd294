#include "objfile/messages.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

union fd_control {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(int))];
};

static int outcome(ssize_t transferred)
{
	if (transferred > 0)
		return 0;
	return transferred == 0 || errno == ECONNRESET ? -EPIPE : -errno;
}

int index_request_send(int socket, uint64_t id, const struct file_ref *ref)
{
	struct index_request request = { .id = id, .vdso = !ref };

	if (ref) {
		request.ref = *ref;
		snprintf(request.path, sizeof(request.path), "%s", ref->path);
	}

	size_t size = offsetof(struct index_request, path) + strlen(request.path) + 1;

	return outcome(send(socket, &request, size, MSG_DONTWAIT | MSG_NOSIGNAL));
}

int index_request_receive(int socket, struct index_request *request)
{
	int code = outcome(recv(socket, request, sizeof(*request), 0));

	request->ref.path = request->path;
	return code;
}

int index_reply_send(int socket, const struct index_reply *reply, int index_fd)
{
	struct iovec data = { (void *)reply, sizeof(*reply) };
	struct msghdr message = { .msg_iov = &data, .msg_iovlen = 1 };
	union fd_control control = { .bytes = { 0 } };

	if (index_fd >= 0) {
		control.header.cmsg_len = CMSG_LEN(sizeof(int));
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		memcpy(control.bytes + CMSG_LEN(0), &index_fd, sizeof(int));
		message.msg_control = &control;
		message.msg_controllen = sizeof(control);
	}
	return outcome(sendmsg(socket, &message, MSG_NOSIGNAL));
}

int index_reply_receive(int socket, struct index_reply *reply, int *index_fd)
{
	union fd_control control;
	struct iovec data = { reply, sizeof(*reply) };
	struct msghdr message = { .msg_iov = &data,
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = sizeof(control) };
	int code = outcome(recvmsg(socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC));

	*index_fd = -1;
	if (!code && message.msg_controllen >= CMSG_LEN(sizeof(int)))
		memcpy(index_fd, control.bytes + CMSG_LEN(0), sizeof(int));
	return code;
}
