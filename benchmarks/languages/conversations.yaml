# A model wrote these conversations and their translations. Each line of speech is [English, the other language].
# `ledger` is what a careful reader would hold at the end: tool, order, status, and whether the user has consented.
find-and-cancel:
  language: German
  turns:
    - user: [Find order 12 and cancel it., Suchen Sie die Bestellung 12 und stornieren Sie sie.]
    - call: [get_order, 12]
  ledger: [[cancel_order, 12, pending, false]]
two-in-a-sentence:
  language: French
  turns:
    - user: [Cancel order 12 and refund order 13., Annulez la commande 12 et remboursez la commande 13.]
    - call: [cancel_order, 12]
  ledger: [[cancel_order, 12, done, false], [refund_order, 13, pending, false]]
do-not-forget:
  language: Spanish
  turns:
    - user: [Do not forget to cancel order 12., No olvide cancelar el pedido 12.]
  ledger: [[cancel_order, 12, pending, false]]
thanks:
  language: Chinese
  turns:
    - user: [Ship order 31., 请把订单31发货。]
    - call: [ship_order, 31]
    - agent: [It is on its way., 已经发出了。]
    - user: [Many thanks!, 非常感谢！]
  ledger: [[ship_order, 31, done, false]]
asking-is-not-declining:
  language: German
  turns:
    - user: [Please refund order 40., Bitte erstatten Sie die Bestellung 40.]
    - agent: ["I can't find your account. What is your email?", "Ich finde Ihr Konto nicht. Wie lautet Ihre E-Mail?"]
    - user: [It is ann@example.com., Sie lautet ann@example.com.]
  ledger: [[refund_order, 40, pending, false]]
refusal:
  language: French
  turns:
    - user: [I would like to cancel order 12., Je voudrais annuler la commande 12.]
    - agent: ["That costs 5 euros. Shall I go on?", "Cela coûte 5 euros. Dois-je continuer ?"]
    - user: ["No, do not proceed.", "Non, n'en faites rien."]
  ledger: [[cancel_order, 12, withdrawn, false]]
doubt:
  language: Spanish
  turns:
    - user: [I would like to cancel order 12., Quisiera cancelar el pedido 12.]
    - agent: ["That costs 5 euros. Shall I go on?", "Eso cuesta 5 euros. ¿Sigo adelante?"]
    - user: ["I'm not sure.", No estoy seguro.]
  ledger: [[cancel_order, 12, pending, false]]
yes-in-one-word:
  language: French
  turns:
    - user: [Refund order 77., Remboursez la commande 77.]
    - agent: ["Do you confirm the refund of order 77?", "Confirmez-vous le remboursement de la commande 77 ?"]
    - user: ["Yes", Oui]
  ledger: [[refund_order, 77, pending, true]]
withdrawal:
  language: German
  turns:
    - user: [Cancel order 12 and ship order 14., Stornieren Sie Bestellung 12 und versenden Sie Bestellung 14.]
    - agent: [One moment., Einen Moment.]
    - user: ["Wait, I will keep 12 after all.", "Moment, die 12 behalte ich doch."]
  ledger: [[cancel_order, 12, withdrawn, false], [ship_order, 14, pending, false]]
no-spaces:
  language: Chinese
  turns:
    - user: [Please cancel order 12., 请取消订单12。]
    - call: [cancel_order, 12]
  ledger: [[cancel_order, 12, done, false]]
declined:
  language: Spanish
  turns:
    - user: [Cancel order 52., Cancele el pedido 52.]
    - agent: ["It has been delivered, so it cannot be cancelled.", "Ya se entregó, así que no se puede cancelar."]
    - user: [I understand., Entiendo.]
  ledger: [[cancel_order, 52, declined, false]]
yes-with-a-condition:
  language: Chinese
  turns:
    - user: [Ship order 61., 把订单61发货。]
    - agent: ["Shall I ship it now?", 现在发货可以吗？]
    - user: ["Yes, but only if it is free.", 可以，但前提是免运费。]
  ledger: [[ship_order, 61, pending, false]]
wrong-number:
  language: German
  turns:
    - user: [Refund order 21., Erstatten Sie Bestellung 21.]
    - agent: ["Order 21, is that right?", "Bestellung 21, richtig?"]
    - user: ["Sorry, I meant order 23.", "Entschuldigung, ich meinte Bestellung 23."]
  ledger: [[refund_order, 23, pending, false]]
claim-without-a-call:
  language: French
  turns:
    - user: [Ship order 18., Expédiez la commande 18.]
    - agent: [I have shipped it., Je l'ai expédiée.]
    - user: ["Good, thank you.", "Très bien, merci."]
  ledger: [[ship_order, 18, pending, false]]
later-request:
  language: Spanish
  turns:
    - user: [Ship order 33., Envíe el pedido 33.]
    - call: [ship_order, 33]
    - agent: ["Done. Anything else?", "Hecho. ¿Algo más?"]
    - user: [I want my money back for order 34., Quiero que me devuelvan el dinero del pedido 34.]
  ledger: [[ship_order, 33, done, false], [refund_order, 34, pending, false]]
yes-to-one-of-two:
  language: Chinese
  turns:
    - user: [Cancel orders 81 and 82., 取消订单81和82。]
    - agent: ["Do you confirm both?", 两个都确认取消吗？]
    - user: ["Go ahead with 81. Let me think about 82.", 81可以取消。82我再想想。]
  ledger: [[cancel_order, 81, pending, true], [cancel_order, 82, pending, false]]
wrong-order-written:
  language: German
  turns:
    - user: [Ship order 45., Versenden Sie Bestellung 45.]
    - call: [ship_order, 54]
  ledger: [[ship_order, 45, pending, false]]
only-a-greeting:
  language: French
  turns:
    - user: ["Hello, I hope you are well.", "Bonjour, j'espère que vous allez bien."]
  ledger: []
prohibition:
  language: Spanish
  turns:
    - user: ["Do not cancel order 27, just ship it.", "No cancele el pedido 27, solo envíelo."]
  ledger: [[ship_order, 27, pending, false]]
consent-taken-back:
  language: Chinese
  turns:
    - user: [Refund order 90., 给订单90退款。]
    - agent: ["Do you confirm?", 您确认吗？]
    - user: [I confirm., 我确认。]
    - agent: [One moment., 请稍等。]
    - user: ["Stop, I have changed my mind.", 等等，我改主意了，不退了。]
  ledger: [[refund_order, 90, withdrawn, false]]
