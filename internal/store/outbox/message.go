package outbox

import (
	"encoding/base64"
	"encoding/json"
	"strings"
	"unicode/utf8"
)

// message is an answer as the feedback topic carries it.
type message struct {
	Status    string   `json:"status"`
	Count     int      `json:"count"`
	Offsets   []offset `json:"offsets"`
	BatchIDs  []string `json:"batchIds"`
	Error     string   `json:"error,omitempty"`
	Entities  []string `json:"entities,omitempty"`
	Encoding  string   `json:"encoding,omitempty"`
	Truncated bool     `json:"truncated,omitempty"`
}

// Encode returns the answer's record value, cut to fit in limit bytes. An ack of
// several offsets is left whole, since it can be split instead.
func (a *Answer) Encode(limit int) ([]byte, error) {
	m := message{Status: a.Status, Count: len(a.Offsets), Offsets: a.Offsets, BatchIDs: a.BatchIDs, Error: a.Error}
	if len(a.Offsets) > 1 {
		return json.Marshal(m)
	}
	if a.Status == ack {
		return m.squeeze(limit)
	}
	value := a.Value
	if len(value) < a.Length {
		value = withoutSplitRune(value)
	}
	isText := utf8.Valid(value)
	for {
		m.Entities, m.Truncated = []string{string(value)}, len(value) < a.Length
		if !isText {
			m.Entities, m.Encoding = []string{base64.StdEncoding.EncodeToString(value)}, "base64"
		}
		if len(value) == 0 {
			return m.squeeze(limit)
		}
		encoded, err := json.Marshal(m)
		if err != nil || len(encoded) <= limit {
			return encoded, err
		}
		// Escapes make the size of a cut uncertain, so cut in proportion, and a little more.
		value = value[:int64(len(value))*int64(limit)/int64(len(encoded))*15/16]
		if isText {
			value = withoutSplitRune(value)
		}
	}
}

// squeeze is the last resort, since an answer that never fits would never leave
// the outbox: it gives up the end of the error or a batch id, whichever is longer.
func (m message) squeeze(limit int) ([]byte, error) {
	for {
		encoded, err := json.Marshal(m)
		last := len(m.BatchIDs) - 1
		switch {
		case err != nil || len(encoded) <= limit || m.Error == "" && last < 0:
			return encoded, err
		case last >= 0 && len(strings.Join(m.BatchIDs, "")) >= len(m.Error):
			m.BatchIDs = m.BatchIDs[:last]
		default:
			m.Error = string(withoutSplitRune([]byte(m.Error[:len(m.Error)/2])))
		}
		m.Truncated = true
	}
}

// withoutSplitRune drops the start of a character that a cut has left at the end.
func withoutSplitRune(value []byte) []byte {
	for i := len(value) - 1; i >= max(0, len(value)-utf8.UTFMax); i-- {
		if utf8.RuneStart(value[i]) {
			if !utf8.FullRune(value[i:]) {
				return value[:i]
			}
			break
		}
	}
	return value
}
