package rawdoc

// Unquote returns what a JSON string holds, and false for any other text.
// Invalid UTF-8 and lone surrogates come out as invalid UTF-8.
func Unquote(text []byte) ([]byte, bool) {
	c := converter{src: text}
	if c.peek() != '"' {
		return nil, false
	}
	c.out = make([]byte, 0, len(text))
	err := c.text()
	return c.out, err == nil && c.peek() == endOfText
}

// MemberText returns the JSON text of an object's field, or nil if it has none.
// FromJSON must have given a document for the object.
func MemberText(object []byte, name string) (member []byte) {
	c := converter{src: object}
	for more := c.accept('{'); more; more = c.accept(',') {
		c.out = c.out[:0]
		if c.name() != nil {
			break
		}
		isWanted, first := string(c.out[1:]) == name, c.peek()
		start := c.pos
		if first == '{' || first == '[' {
			_ = c.passOver() // the text has been followed once already
		} else {
			_, _ = c.value()
		}
		if isWanted {
			member = object[start:c.pos]
		}
	}
	return member
}
