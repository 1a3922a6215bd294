"""A WSGI application that keeps 100 small strings from each request."""
SEEN = []


def remember_visit():
    SEEN.append(tuple("%0200d" % number for number in range(100)))


def render():
    return ",".join(str(number) for number in range(500)).encode()


def application(environ, start_response):
    remember_visit()
    start_response("200 OK", [])
    return [render()]
